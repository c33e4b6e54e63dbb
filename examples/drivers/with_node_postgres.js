// outbox from node-postgres.  It connects where PGHOST, PGUSER and the like say.
'use strict';

const { Pool } = require('pg');

const HTTP_STATUS = { OB001: 422, OB002: 409, OB003: 412, OB005: 409, OB006: 409, 22004: 400, 22023: 400, 54000: 413 };
const UNIQUE_VIOLATION = '23505';

const pool = new Pool();

// A transaction needs one client: each pool.query() may use another connection.
async function inTransaction(work) {
  const client = await pool.connect();
  try {
    await client.query('BEGIN');
    const result = await work(client);
    await client.query('COMMIT');
    return result;
  } catch (error) {
    await client.query('ROLLBACK');
    throw error;
  } finally {
    client.release();
  }
}

function placeOrder(order, items) {
  return inTransaction(async (db) => {
    // Always stringify JSON: a bare JavaScript array is sent as a SQL array.
    await db.query("SELECT outbox.publish('order.placed', $1, key => $2)", [JSON.stringify(items), order]);
    await db.query('INSERT INTO orders VALUES ($1)', [order]);
  });
}

function charge(key, amount) {
  return inTransaction(async (db) => {
    const claim = await db.query("SELECT * FROM outbox.claim('charges', $1, $2)", [key, JSON.stringify({ amount })]);
    if (!claim.rows[0].is_new) {
      return claim.rows[0].result;
    }
    const { rows: [result] } = await db.query('UPDATE account SET balance = balance - $1 RETURNING balance', [amount]);
    await db.query("SELECT outbox.complete('charges', $1, $2)", [key, JSON.stringify(result)]);
    return result;
  });
}

async function ship(leaseMs) {
  // Give the unit: a bare number as an interval means seconds.
  const { rows } = await pool.query("SELECT * FROM outbox.lease('shipping', duration => $1)", [`${leaseMs} ms`]);
  for (const event of rows) {
    console.log(`shipping order ${event.key}: ${event.payload.join(', ')}`);
    // Here a SQL array is what is wanted.
    await pool.query('SELECT outbox.ack($1, $2)', [event.delivery_id, [event.id]]);
  }
}

async function main() {
  for (const items of [['tea', 'cup'], ['pot']]) {
    try {
      await placeOrder(1, items);
      console.log('order 1 placed');
    } catch (error) {
      if (error.code !== UNIQUE_VIOLATION) {
        throw error;
      }
      console.log('order 1 rolled back');
    }
  }

  for (const [key, amount] of [['a', 30], ['b', 5], ['a', 30], ['a', 31], ['', 1]]) {
    try {
      console.log(`charge '${key}' of ${amount}: balance ${(await charge(key, amount)).balance}`);
    } catch (error) {
      console.log(`charge '${key}' of ${amount}: HTTP ${HTTP_STATUS[error.code] || 500}`);
    }
  }

  await ship(30000);
}

main().finally(() => pool.end());
