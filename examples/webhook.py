#!/usr/bin/python3
"""A webhook on loopback that checks the relay's signature and prints each event.

Usage: OUTBOX_WEBHOOK_SECRET=whsec_... webhook.py [PORT]

Its first line of output is its URL.
"""
import base64
import hmac
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

KEY = base64.b64decode(os.environ['OUTBOX_WEBHOOK_SECRET'].removeprefix('whsec_'))
TOLERANCE_SECONDS = 300


class Webhook(BaseHTTPRequestHandler):
    def is_signed(self, body: bytes) -> bool:
        timestamp = self.headers.get('webhook-timestamp', '')
        if not timestamp.isdecimal() or abs(time.time() - int(timestamp)) > TOLERANCE_SECONDS:
            return False
        content = f'{self.headers["webhook-id"]}.{timestamp}.'.encode() + body
        expected = b'v1,' + base64.b64encode(hmac.digest(KEY, content, 'sha256'))
        given = self.headers.get('webhook-signature', '').encode().split()
        return any(hmac.compare_digest(expected, signature) for signature in given)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers['Content-Length']))
        if not self.is_signed(body):
            # Not 400: that would blame the event, and 401 costs it no attempt.
            self.send_error(401)
            return
        # A real receiver calls outbox.receive() here, since an event can come twice.
        key = unquote(self.headers.get('ce-partitionkey', ''))
        print(f'signature ok: {key!r} {body.decode(errors="replace")}', flush=True)
        self.send_response(204)
        self.end_headers()

    def log_request(self, code: int | str = '-', size: int | str = '-') -> None:
        pass


server = ThreadingHTTPServer(('127.0.0.1', int(sys.argv[1]) if sys.argv[1:] else 0), Webhook)
print(f'http://127.0.0.1:{server.server_port}/', flush=True)
server.serve_forever()
