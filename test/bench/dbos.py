"""A saga of three function steps beside a DBOS workflow of three transactions, with fsync on."""
import os
import shutil
import subprocess
from pathlib import Path

from saga import SETUP, whole_saga

FOLDER = Path(__file__).parent / 'dbos_workflow'
AT_ONCE = 8


def run(bench):
    if not shutil.which('node') or not (FOLDER / 'node_modules').is_dir():
        bench.not_measured('saga of three functions', 'DBOS, without node and npm')
        return
    count = AT_ONCE * bench.scaled(60)
    ours, theirs = bench.database(SETUP), bench.database(SETUP)
    ours.cluster.set('fsync', 'on')

    with subprocess.Popen(['node', FOLDER / 'workflow.js', theirs.cluster.host, str(theirs.cluster.port), theirs.name],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1,
                          env={**os.environ, 'NODE_ENV': 'production'}) as node:
        def workflows(at_once):
            def work():
                print(count, at_once, file=node.stdin)
                assert 'done\n' in iter(node.stdout.readline, '')

            booked = theirs.admin.value('SELECT count(*) FROM ledger')
            spent = theirs.admin.measure(count, work).time
            assert theirs.admin.value('SELECT count(*) FROM ledger') == booked + 3 * count
            return spent

        saga, singly, together = bench.rounds(
            lambda: whole_saga(ours, count), lambda: workflows(1), lambda: workflows(AT_ONCE))
    bench.faster('saga of three functions', saga, 'DBOS, one at a time', singly, at_least=3, headline=True)
    bench.faster('saga of three functions', saga, f'DBOS, {AT_ONCE} at a time', together)
