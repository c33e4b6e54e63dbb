"""The other end of OutboxTest::Coprocess."""
import json
import sys


def serve(target):
    """Answers each line [method, argument...] with a line [result], until the input ends.

    Bytes travel as Latin-1 text.
    """
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        result = getattr(target, method)(*arguments)
        print(json.dumps([result], default=lambda value: value.decode('latin-1')), flush=True)
