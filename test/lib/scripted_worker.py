"""The example worker, with a handler that does what each payload says.

    {"fail": N}      fails until attempt N is over
    {"hold": PATH}   says so on standard error, then waits until that file exists

Each handled event is printed as its payload's "n".
"""

import os
import time

from worker import main


def handle(event):
    payload = event["payload"]
    if event["attempt"] <= payload.get("fail", 0):
        raise ValueError("told to fail")
    if "hold" in payload:
        os.write(2, f"holding {payload['n']}\n".encode())
        while not os.path.exists(payload["hold"]):
            time.sleep(0.01)
    os.write(1, f"{payload['n']}\n".encode())


main(handle)
