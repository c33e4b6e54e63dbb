"""TLS with client certificates, and SASL PLAIN, in front of a mock broker, which has neither.

It also notes whether each Metadata request lets the broker create topics.  Any SCRAM login fails.
"""
import socket
import socketserver
import ssl
import struct
import threading

METADATA, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 3, 17, 18, 36
SASL_AUTHENTICATION_FAILED = 58


def read_frame(stream):
    size = stream.read(4)
    if len(size) < 4:
        raise ConnectionError
    return stream.read(int.from_bytes(size, 'big'))


def frame(body):
    return struct.pack('>i', len(body)) + body


def string(text):
    return struct.pack('>h', len(text)) + text


def offer_more(answer):
    """Adds SASL and version 4 of Metadata to a successful ApiVersions answer of version 0."""
    correlation, error, count = struct.unpack_from('>ihi', answer)
    if error:
        return answer
    added = struct.pack('>6h', SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0)
    offered = b''.join(struct.pack('>3h', kind, lowest, 4 if kind == METADATA else highest)
                       for kind, lowest, highest in struct.iter_unpack('>3h', answer[10:10 + 6 * count]))
    return struct.pack('>ihi', correlation, error, count + 2) + added + offered + answer[10 + 6 * count:]


def start(broker_port, certificates, user, password, may_create):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=f'{certificates}/ca.crt')
    context.load_cert_chain(f'{certificates}/server.crt', f'{certificates}/server.key')
    context.verify_mode = ssl.CERT_REQUIRED

    def converse(client, broker):
        requests, answers = client.makefile('rb'), broker.makefile('rb')
        is_admitted = False
        while True:
            request = read_frame(requests)
            kind, correlation = int.from_bytes(request[:2], 'big'), request[4:8]
            if kind == SASL_HANDSHAKE:
                answer = correlation + struct.pack('>hi', 0, 1) + string(b'PLAIN')
            elif kind == SASL_AUTHENTICATE:
                is_admitted = request.endswith(f'\0{user}\0{password}'.encode())
                error, text = (0, b'') if is_admitted else (SASL_AUTHENTICATION_FAILED, b'wrong user or password')
                answer = correlation + struct.pack('>h', error) + string(text) + frame(b'')
            elif kind == API_VERSIONS:
                broker.sendall(frame(request))
                answer = offer_more(read_frame(answers))
            elif is_admitted:
                # The mock knows version 2, which lacks the request's last flag and the answer's throttle time.
                if kind == METADATA:
                    may_create.append(bool(request[-1]))
                    request = request[:2] + struct.pack('>h', 2) + request[4:-1]

                # The broker names itself in its answers, and the client must come back here.
                broker.sendall(frame(request))
                answer = read_frame(answers).replace(b'127.0.0.1' + struct.pack('>i', broker_port),
                                                     b'localhost' + struct.pack('>i', server.server_address[1]))
                if kind == METADATA:
                    answer = correlation + struct.pack('>i', 0) + answer[4:]
            else:
                return
            client.sendall(frame(answer))

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            try:
                with context.wrap_socket(self.request, server_side=True) as client, \
                        socket.create_connection(('127.0.0.1', broker_port)) as broker:
                    converse(client, broker)
            except OSError:
                pass

    server = socketserver.ThreadingTCPServer(('127.0.0.1', 0), Handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_address[1]
