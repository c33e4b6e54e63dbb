// A DBOS workflow of three transactions.  Usage: node workflow.js SOCKET_FOLDER PORT DATABASE
// For each line "COUNT AT_ONCE" on standard input, it runs that many workflows and then prints a line.
'use strict';

const readline = require('node:readline');
const { DBOS } = require('@dbos-inc/dbos-sdk');
const { PostgresDataSource } = require('@dbos-inc/postgres-datasource');

const [host, port, database] = process.argv.slice(2);
const options = { host, port: Number(port), database, username: 'postgres', onnotice: () => {} };
const source = new PostgresDataSource('ledger', options);

const book = source.registerTransaction(async (command) => {
  const [row] = await source.client`SELECT book(${source.client.json(command)}) AS result`;
  return row.result;
}, { name: 'book' });

const three = DBOS.registerWorkflow(async (input) => {
  for (let step = 0; step < 3; step++) {
    await book({ input });
  }
}, { name: 'three' });

async function runSome(count) {
  for (let i = 0; i < count; i++) {
    await three({ amount: 30 });
  }
}

async function main() {
  await PostgresDataSource.initializeDBOSSchema(options);
  DBOS.setConfig({
    name: 'bench',
    systemDatabaseUrl: `postgresql://postgres@${encodeURIComponent(host)}:${port}/${database}`,
    runAdminServer: false,
    logLevel: 'error',
  });
  await DBOS.launch();
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [count, atOnce] = line.split(' ').map(Number);
    await Promise.all(Array.from({ length: atOnce }, () => runSome(count / atOnce)));
    console.log('done');
  }
  await DBOS.shutdown();
}

main();
