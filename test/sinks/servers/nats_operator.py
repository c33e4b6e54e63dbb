"""Usage: nats_operator.py FOLDER

Writes "conf", with an operator and its accounts, and what users log in with: user.creds,
stranger.creds of an unknown account, and bearer.jwt, which needs no key.
"""
import base64
import binascii
import json
import os
import sys
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

# The first letter of a key's text, as its place in the base-32 alphabet.
ACCOUNT, OPERATOR, SEED, USER = 0, 14, 18, 20
UNLIMITED = {'subs': -1, 'data': -1, 'payload': -1}


def key_text(raw):
    return base64.b32encode(raw + binascii.crc_hqx(raw, 0).to_bytes(2, 'little')).decode().rstrip('=')


def url_base64(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip('=')


class Key:
    def __init__(self, kind):
        seed = os.urandom(32)
        self.private = Ed25519PrivateKey.from_private_bytes(seed)
        self.public = key_text(bytes([kind << 3])
                               + self.private.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw))
        self.seed = key_text((SEED << 11 | kind << 6).to_bytes(2, 'big') + seed)

    def vouch_for(self, subject, **claims):
        parts = ({'typ': 'JWT', 'alg': 'ed25519-nkey'},
                 {'iss': self.public, 'sub': subject.public, 'nats': {'version': 2, **claims}})
        text = '.'.join(url_base64(json.dumps(part).encode()) for part in parts)
        return f'{text}.{url_base64(self.private.sign(text.encode()))}'


def credentials(account):
    user = Key(USER)
    sections = {'NATS USER JWT': account.vouch_for(user, type='user', **UNLIMITED), 'USER NKEY SEED': user.seed}
    return ''.join(f'-----BEGIN {name}-----\n{text}\n------END {name}------\n\n' for name, text in sections.items())


def main(folder):
    operator, system, account = Key(OPERATOR), Key(ACCOUNT), Key(ACCOUNT)
    limits = {**UNLIMITED, 'conn': -1, 'imports': -1, 'exports': -1, 'wildcards': True}
    storage = {'disk_storage': -1, 'streams': -1}
    (folder / 'conf').write_text(f'''
        operator: "{operator.vouch_for(operator, type='operator')}"
        system_account: {system.public}
        resolver: MEMORY
        resolver_preload: {{
            {system.public}: "{operator.vouch_for(system, type='account', limits=limits)}"
            {account.public}: "{operator.vouch_for(account, type='account', limits={**limits, **storage})}"
        }}
    ''')
    (folder / 'user.creds').write_text(credentials(account))
    (folder / 'stranger.creds').write_text(credentials(Key(ACCOUNT)))
    (folder / 'bearer.jwt').write_text(account.vouch_for(Key(USER), type='user', bearer_token=True, **UNLIMITED))


if __name__ == '__main__':
    main(Path(sys.argv[1]))
