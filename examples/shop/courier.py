#!/usr/bin/python3
"""A saga's participant that knows nothing of PostgreSQL: an HTTP service that books couriers.

    courier.py SQLITE-FILE PORT

It listens on 127.0.0.1, on any free port if PORT is 0, and prints its URL.  "outbox-relay --reply"
posts each command to it, and takes the response as the reply.
"""
import json
import sqlite3
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def obey(database: sqlite3.Connection, command: dict) -> tuple[int, dict]:
    """A command may come twice, and an action may come after its compensation.  The step's row settles both."""
    step = command['step_id']
    if command['phase'] == 'compensation':
        database.execute("INSERT INTO booking (step_id, state) VALUES (?, 'cancelled') "
                         "ON CONFLICT (step_id) DO UPDATE SET state = 'cancelled'", [step])
        return 200, {}
    database.execute("INSERT INTO booking (step_id, state) VALUES (?, 'booked') ON CONFLICT DO NOTHING", [step])
    number, state = database.execute('SELECT number, state FROM booking WHERE step_id = ?', [step]).fetchone()
    return (200, {'booking': number}) if state == 'booked' else (409, {'error': 'the booking was cancelled'})


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    database = sqlite3.connect(sys.argv[1], check_same_thread=False)
    database.execute('PRAGMA journal_mode = WAL')
    database.execute('CREATE TABLE IF NOT EXISTS booking (number INTEGER PRIMARY KEY, step_id TEXT UNIQUE, state TEXT)')
    one_at_a_time = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = 'HTTP/1.1'
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            command = json.loads(self.rfile.read(int(self.headers['Content-Length'])))

            # The booking is committed before the response promises it.
            with one_at_a_time, database:
                status, result = obey(database, command)
            body = json.dumps(result).encode()
            self.send_response(status)
            self.send_header('Content-Type', 'application/json')
            self.send_header('Content-Length', str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_request(self, code: int | str = '-', size: int | str = '-') -> None:
            """Only errors are logged."""

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    server = Server(('127.0.0.1', int(sys.argv[2])), Handler)
    print(f'http://127.0.0.1:{server.server_port}/', flush=True)
    server.serve_forever()


if __name__ == '__main__':
    main()
