"""SendMessageBatch over TLS, as a coprocess: checks signatures with botocore, and fails on demand.

An event's payload chooses its entry's fate: {"fail": CODE, "sender": BOOLEAN, "times": N} fails it, and
{"request": CODE} fails any request that holds it.

It also plays the two sources of a role's credentials: STS, and a container's agent.
"""
import collections
import datetime
import http.server
import json
import re
import ssl
import sys
import threading
import urllib.parse

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

import coprocess

ACCESS_KEY, SECRET_KEY, REGION = 'test-key', 'hunter2-aws', 'eu-west-1'


def is_signed(headers, body, access_key, secret_key):
    found = re.fullmatch(rf'AWS4-HMAC-SHA256 Credential={access_key}/\d+/{REGION}/sqs/aws4_request, '
                         r'SignedHeaders=(\S+), Signature=(\w+)', headers.get('Authorization', ''))
    if not found:
        return False
    names = found[1].split(';')
    required = {'host'} | {name.lower() for name in headers if name.lower().startswith('x-amz-')}
    if not required <= set(names) or any(name not in headers for name in names):
        return False
    request = AWSRequest('POST', f'https://{headers["Host"]}/', {name: headers[name] for name in names}, body)
    request.context['timestamp'] = headers['X-Amz-Date']
    signer = SigV4Auth(Credentials(access_key, secret_key), 'sqs', REGION)
    return signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request) == found[2]


def error(code, status=400):
    return status, json.dumps({'__type': f'com.amazonaws.sqs#{code}', 'message': 'as the test asked'})


class Stub:
    def __init__(self):
        self.entries = []
        self.sizes = []
        self.next_answers = []
        self.tries = collections.Counter()
        self.keys_of_token = {}
        self.lifetime = 3600
        self.identity = None
        self.logins = []

    def take(self):
        """The entries stored since the last call."""
        taken, self.entries = self.entries, []
        return taken

    def take_request_sizes(self):
        taken, self.sizes = self.sizes, []
        return taken

    def answer_next(self, status, text):
        self.next_answers.append((status, text))

    def expect_identity(self, token, lifetime):
        """Credentials go to the holder of this token, and last this many seconds."""
        self.identity, self.lifetime = token, lifetime

    def take_logins(self):
        taken, self.logins = self.logins, []
        return taken

    def issue(self):
        number = len(self.keys_of_token) + 1
        token, keys = f'hunter2/token+{number}=', (f'role-key-{number}', f'hunter2/role+{number}')
        expires = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=self.lifetime)
        self.keys_of_token[token] = keys
        return *keys, token, expires.strftime('%Y-%m-%dT%H:%M:%SZ')

    def answer_as_agent(self, path, headers):
        self.logins.append({'path': path})
        if headers['Authorization'] != self.identity:
            return 403, '{"code": "AccessDenied", "message": "not this pod"}'
        return 200, json.dumps(dict(zip(('AccessKeyId', 'SecretAccessKey', 'Token', 'Expiration'), self.issue())))

    def answer_as_sts(self, body):
        form = dict(urllib.parse.parse_qsl(body.decode()))
        self.logins.append(form)
        if form['WebIdentityToken'] != self.identity:
            return 400, '<ErrorResponse><Error><Code>InvalidIdentityToken</Code><Message>not this pod</Message></Error>'
        names = 'AccessKeyId', 'SecretAccessKey', 'SessionToken', 'Expiration'
        members = ''.join(f'<{name}>{value}</{name}>\n' for name, value in zip(names, self.issue()))
        return 200, f'<AssumeRoleWithWebIdentityResult><Credentials>\n{members}</Credentials>'

    def answer(self, headers, body):
        if 'X-Amz-Target' not in headers:
            return self.answer_as_sts(body)
        keys = self.keys_of_token.get(headers['X-Amz-Security-Token'], (ACCESS_KEY, SECRET_KEY))
        if not is_signed(headers, body, *keys):
            return error('SignatureDoesNotMatch', 403)
        if self.next_answers:
            return self.next_answers.pop(0)
        request = json.loads(body)
        self.sizes.append(len(request['Entries']))
        events = [json.loads(entry['MessageBody']) for entry in request['Entries']]
        wishes = [event['data'] if isinstance(event.get('data'), dict) else {} for event in events]
        for wish in wishes:
            if 'request' in wish:
                return error(wish['request'])

        successful, failed = [], []
        for entry, event, wish in zip(request['Entries'], events, wishes):
            self.tries[event['id']] += 1
            if 'fail' in wish and self.tries[event['id']] <= wish.get('times', sys.maxsize):
                failed.append({'Id': entry['Id'], 'Code': wish['fail'], 'SenderFault': wish['sender']})
            else:
                successful.insert(0, {'Id': entry['Id'], 'MessageId': event['id']})
                self.entries.append({**entry, 'MessageBody': entry['MessageBody'].encode(),
                                     'QueueUrl': request['QueueUrl'], 'Token': headers['X-Amz-Security-Token']})
        return 200, json.dumps({'Successful': successful, 'Failed': failed})

    def listen(self, certificates):
        """Returns the port.  Without certificates it speaks plain HTTP."""
        stub, lock = self, threading.Lock()

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = 'HTTP/1.1'
            disable_nagle_algorithm = True

            def do_POST(self):
                body = self.rfile.read(int(self.headers['Content-Length']))
                with lock:
                    self.send(*stub.answer(self.headers, body))

            def do_GET(self):
                with lock:
                    self.send(*stub.answer_as_agent(self.path, self.headers))

            def send(self, status, text):
                self.send_response_only(status)
                self.send_header('Content-Length', str(len(text.encode())))
                self.end_headers()
                self.wfile.write(text.encode())

        server = http.server.ThreadingHTTPServer(('127.0.0.1', 0), Handler)
        server.socket.listen(64)
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(f'{certificates}/server.crt', f'{certificates}/server.key')
            server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server.server_port


if __name__ == '__main__':
    coprocess.serve(Stub())
