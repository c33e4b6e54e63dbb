"""Usage: webhook_receiver.py PORT FOLDER [CERTIFICATE]

Appends each request to FOLDER/requests, and answers as the body's "answer"
member says, or else as FOLDER/answer does:

    a status code    302 comes with a Location, and 429 with Retry-After: 2
    flaky            503 to every twentieth request, and otherwise 200
    json, bad-json, text   200, with such a body
    hold             200, but only once FOLDER/answer has changed
    hang             nothing, ever
    reset            a TCP reset
    endless-CODE     that status, and a body without end
    endless-headers  "100 Continue" without end
"""

import asyncio
import itertools
import os
import re
import socket
import ssl
import struct
import sys
import time

port, folder, *certificate = sys.argv[1:]
requests = os.open(f"{folder}/requests", os.O_RDWR | os.O_APPEND)

# SIGKILL can cut a write short.  That request had no answer, and must not spoil the next one's line.
os.ftruncate(requests, os.pread(requests, os.fstat(requests).st_size, 0).rfind(b"\n") + 1)

BODIES = {"json": '{"room": 12}', "bad-json": '{"room": ', "text": "OK"}
flaky_requests = itertools.count(1)


def current_answer():
    with open(f"{folder}/answer") as file:
        return file.read()


async def read_request(reader, writer):
    start, *lines = (await reader.readuntil(b"\r\n\r\n"))[:-4].split(b"\r\n")
    headers = [(name.lower(), value.strip()) for name, _, value in (line.partition(b":") for line in lines)]
    body = await reader.readexactly(int(dict(headers).get(b"content-length", 0)))
    asked = re.search(rb'"answer": "([\w-]+)"', body)
    answer = asked[1].decode() if asked else current_answer()
    if answer == "flaky":
        answer = "200" if next(flaky_requests) % 20 else "503"

    fields = [start.split()[1], body] + [part for header in headers for part in header]
    record = [str(time.time()), str(writer.get_extra_info("peername")[1]), answer] + [field.hex() for field in fields]
    os.write(requests, " ".join(record).encode() + b"\n")
    return answer


async def write_forever(writer, data):
    while True:
        writer.write(data)
        await writer.drain()
        await asyncio.sleep(0)


async def respond(answer, reader, writer):
    if answer == "hold":
        before = current_answer()
        while current_answer() == before:
            await asyncio.sleep(0.01)
        answer = "200"

    if answer == "hang":
        await reader.read()
    elif answer == "reset":
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.transport.abort()
    elif answer in BODIES:
        writer.write(f"HTTP/1.1 200 OK\r\nContent-Length: {len(BODIES[answer])}\r\n\r\n{BODIES[answer]}".encode())
    elif answer == "endless-headers":
        await write_forever(writer, b"HTTP/1.1 100 Continue\r\n\r\n" * 100)
    elif answer.startswith("endless-"):
        writer.write(f"HTTP/1.1 {answer[-3:]} Endless\r\n\r\n".encode())
        await write_forever(writer, b"x" * 4096)
    else:
        extra = {"302": "Location: /elsewhere\r\n", "429": "Retry-After: 2\r\n"}.get(answer, "")
        body = "" if answer.startswith("2") else "no\r\nthanks"
        writer.write(f"HTTP/1.1 {answer} Answer\r\n{extra}Content-Length: {len(body)}\r\n\r\n{body}".encode())


async def serve_connection(reader, writer):
    try:
        while True:
            await respond(await read_request(reader, writer), reader, writer)
    except (asyncio.IncompleteReadError, OSError):
        writer.close()


async def main():
    tls = None
    if certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate[0])
    server = await asyncio.start_server(serve_connection, "127.0.0.1", int(port), ssl=tls, limit=1 << 20)
    print("listening", file=sys.stderr, flush=True)
    await server.serve_forever()


asyncio.run(main())
