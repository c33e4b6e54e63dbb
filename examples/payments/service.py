#!/usr/bin/python3
"""A payments service on loopback that charges once for each Idempotency-Key.

Usage: service.py CONNINFO [PORT]

Load schema.sql first.  The first line of output is the service's URL:

    curl -i URL -H 'Idempotency-Key: "8e03978e"' -d '{"account": "alice", "amount": 30}'
"""
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg

LONGEST_BODY = 65536
STATUS_OF_SQLSTATE = {'OB001': 422, 'OB002': 409, 'OB003': 412, '54000': 413}


def pay(key: str, request: str) -> tuple[bool, int, str]:
    """Whether the request is new, and its status and body.  The key and the charge commit together."""
    with psycopg.connect(sys.argv[1]) as db:
        # With several customers, begin the key with the caller's id, so that nobody gets another's result.
        [(is_new, status, body)] = db.execute(
            "SELECT is_new, (result->'status')::int, result->>'body'"
            " FROM outbox.claim('payments', %s, %s::jsonb, wait => false)", [key, request])
        if is_new:
            [(status, body)] = db.execute(
                "SELECT (result->'status')::int, result->>'body'"
                " FROM outbox.complete('payments', %s, charge(%s::jsonb)) result", [key, request])
    return is_new, status, body


class Payments(BaseHTTPRequestHandler):
    def answer(self, status: int, body: str, replayed: bool = False) -> None:
        self.send_response(status)
        self.send_header('Content-Type', 'application/json')
        self.send_header('Content-Length', str(len(body.encode())))
        if replayed:
            self.send_header('Idempotent-Replayed', 'true')
        self.end_headers()
        self.wfile.write(body.encode())

    def refuse(self, status: int, reason: str) -> None:
        self.answer(status, json.dumps({'error': reason}))

    def do_POST(self) -> None:
        length = self.headers.get('Content-Length', '')
        if not length.isdecimal():
            return self.refuse(411, 'Content-Length is required')
        if int(length) > LONGEST_BODY:
            return self.refuse(413, 'the body is too large')
        request = self.rfile.read(int(length))
        key = self.headers.get('Idempotency-Key', '').strip().strip('"')
        if not key:
            return self.refuse(400, 'Idempotency-Key is required')

        try:
            is_new, status, body = pay(key, request.decode())
        except (UnicodeDecodeError, psycopg.DataError) as error:
            return self.refuse(400, str(error).splitlines()[0])
        except psycopg.Error as error:
            if error.sqlstate in STATUS_OF_SQLSTATE:
                return self.refuse(STATUS_OF_SQLSTATE[error.sqlstate], str(error.diag.message_primary))
            self.log_error('%s', error)
            return self.refuse(503, 'the outcome is unknown: send the request again with the same key')
        self.answer(status, body, replayed=not is_new)


server = ThreadingHTTPServer(('127.0.0.1', int(sys.argv[2]) if sys.argv[2:] else 0), Payments)
print(f'http://127.0.0.1:{server.server_port}/payments', flush=True)
server.serve_forever()
