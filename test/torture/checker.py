"""Reads the whole history of a bank at rest.  Each check yields a line for each violation."""
import re
from collections import Counter, defaultdict
from itertools import combinations
from typing import NamedTuple

import psycopg
from bank import OPENING_BALANCE
from workload import ACCOUNTS

# A transaction in the consumer's database makes these exactly once; the others may repeat.
EXACT_CHANNELS = ('process', 'consume', 'receive')
CHANNELS = EXACT_CHANNELS + ('lease', 'webhook')

# The steps of the saga's parallel group that leave a ledger row.
GROUP = ('deposit', 'notify', 'record')

# For each kind of operation and recorded outcome, the sets of ledger legs that it may leave.
LEGS = {
    ('payment', None): [{'debit', 'credit'}],
    ('2pc', 'commit'): [{'from', 'to'}],
    ('2pc', 'abort'): [set()],
    ('tcc', 'commit'): [{'try from', 'confirm from', 'try to', 'confirm to'}],
    ('tcc', 'abort'): [set(), {'try from', 'cancel from'}, {'try to', 'cancel to'},
                       {'try from', 'cancel from', 'try to', 'cancel to'}],
    ('saga', 'completed'): [{'withdraw', *GROUP}],
    ('saga', 'compensated'): [set(), *({'withdraw', 'refund', *worked, *(f'undo {leg}' for leg in worked)}
                                       for size in range(len(GROUP) + 1) for worked in combinations(GROUP, size))],
}

SIGNALS = """
    SELECT s.key, (t.result ->> 'number')::bigint, h.signals
    FROM outbox.sagas s JOIN outbox.saga_steps t ON t.saga_id = s.id AND t.name = 'review'
        JOIN (SELECT saga_id, count(*) AS signals FROM outbox.saga_history WHERE event = 'signalled' GROUP BY 1) h
            ON h.saga_id = s.id
"""

BTREE_INDEXES = """
    SELECT c.oid::regclass::text FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_am a ON a.oid = c.relam
    WHERE a.amname = 'btree' AND i.indisvalid AND c.oid >= 16384
"""

# A crash that no fault caused, an internal error, or a resource that was not released.
ALARMING = re.compile(r'terminated by signal (?!9)|PANIC|TRAP:|runtime error|Sanitizer'
                      r'| XX00\d .*(ERROR|FATAL):|WARNING: .*(leak|still active|not closed|you don.t own|non-empty)')


class Entry(NamedTuple):
    event_id: str
    operation: str
    leg: str
    account: int
    amount: int
    version: int


class History:
    def __init__(self, bank):
        def everywhere(sql):
            return [row for site in bank.sites for row in site.query(sql)]

        self.bank = bank
        self.journal = bank.journal
        self.balances = dict(everywhere('SELECT id, balance FROM account'))
        self.ledger = {row[0]: Entry(*row) for row in everywhere(
            'SELECT event_id::text, operation, leg, account, amount, version FROM ledger')}
        self.operations = defaultdict(list)
        for entry in self.ledger.values():
            self.operations[entry.operation].append(entry)

        self.arrivals = {channel: list(self.journal.arrivals[channel]) for channel in CHANNELS}
        for channel, event_id in everywhere('SELECT channel, event_id::text FROM arrival ORDER BY n'):
            self.arrivals[channel].append(event_id)

        transactions = bank.home.query("SELECT protocol || ' ' || id, decision, state FROM outbox.global_transactions")
        sagas = bank.home.query('SELECT key, state, id::text FROM outbox.sagas')
        self.outcomes = {operation: outcome for operation, outcome, _ in transactions + sagas}
        self.mixed = {operation for operation, _, state in transactions if state == 'mixed'}

        # What a client should have been told.
        self.results = {**self.outcomes, **{key: saga_id for key, _, saga_id in sagas},
                        **{e.operation: e.event_id for e in self.ledger.values() if e.leg == 'debit'}}

        # A signal that was taken must be in the history, once.  If its step then worked, it is the step's result.
        for key, number, signals in bank.home.query(SIGNALS):
            operation = f'review of {key}'
            told = self.journal.answers.get(operation, [None])[0]
            self.results[operation] = (number or told) if signals == 1 else f'signalled {signals} times'


def no_committed_event_is_missing(history):
    for channel, event_ids in history.arrivals.items():
        arrived = set(event_ids)
        for entry in history.ledger.values():
            if entry.event_id not in arrived and (entry.account < ACCOUNTS or channel == 'webhook'):
                yield f'{entry} never reached {channel}'


def no_event_is_from_a_rolled_back_transaction(history):
    for channel, event_ids in history.arrivals.items():
        for event_id in event_ids:
            if event_id not in history.ledger or event_id in history.journal.rolled_back:
                yield f'{event_id} reached {channel}'


def each_key_has_one_effect(history):
    for operation, entries in history.operations.items():
        for leg, count in Counter(entry.leg for entry in entries).items():
            if count > 1:
                yield f'{operation} has {count} times {leg}'
    for channel in EXACT_CHANNELS:
        for event_id, count in Counter(history.arrivals[channel]).items():
            if count > 1:
                yield f'{event_id} took effect {count} times in {channel}'


def each_answer_still_stands(history):
    for operation, answers in history.journal.answers.items():
        if set(answers) != {history.results.get(operation)}:
            yield f'{operation} was answered {set(answers)}, and is now {history.results.get(operation)}'


def order_holds_within_each_key(history):
    for channel, event_ids in history.arrivals.items():
        latest = Counter()
        for entry in filter(None, map(history.ledger.get, dict.fromkeys(event_ids))):
            if entry.version <= latest[entry.account]:
                yield f'{entry} first reached {channel} after version {latest[entry.account]}'
            latest[entry.account] = entry.version


def no_key_is_in_two_live_leases(history):
    longest = {}
    for hold in sorted((hold for hold in history.journal.holds if hold.start < hold.end), key=lambda hold: hold.start):
        earlier = longest.get(hold.key)
        if earlier is not None and hold.start < earlier.end:
            yield f'key {hold.key} was in {earlier.delivery_id} and in {hold.delivery_id}'
        if earlier is None or hold.end > earlier.end:
            longest[hold.key] = hold


def no_outcome_is_split(history):
    for operation in sorted({*history.operations, *history.outcomes}):
        outcome = history.outcomes.get(operation)
        legs = {entry.leg for entry in history.operations.get(operation, [])}
        if legs not in LEGS.get((operation.split()[0], outcome), []):
            yield f'{operation} is {outcome} with {sorted(legs)}'
    for operation in sorted(history.mixed):
        yield f'{operation} is reported as mixed'


def money_is_conserved(history):
    if surplus := sum(history.balances.values()) - 2 * ACCOUNTS * OPENING_BALANCE:
        yield f'the total is off by {surplus}'
    moved = Counter()
    for entry in history.ledger.values():
        moved[entry.account] += entry.amount
    for account, balance in history.balances.items():
        if balance != OPENING_BALANCE + moved[account]:
            yield f'account {account} has {balance}, and its ledger says {OPENING_BALANCE + moved[account]}'


def amcheck_finds_every_index_sound(history):
    for site in history.bank.sites:
        with site.primary.connect() as connection:
            for index, in connection.execute(BTREE_INDEXES).fetchall():
                try:
                    connection.execute('SELECT bt_index_parent_check(%s::regclass, heapallindexed => true)', [index])
                except psycopg.InternalError as error:
                    yield f'{index} at {site.name}: {error}'


def every_error_has_a_fault_as_its_cause(history):
    yield from history.journal.surprises
    for log in sorted(history.bank.results.glob('*.log')):
        for line in log.read_text(errors='replace').splitlines():
            if ALARMING.search(line):
                yield f'{log.name}: {line}'


CHECKS = [no_committed_event_is_missing, no_event_is_from_a_rolled_back_transaction, each_key_has_one_effect,
          each_answer_still_stands, order_holds_within_each_key, no_key_is_in_two_live_leases, no_outcome_is_split,
          money_is_conserved, amcheck_finds_every_index_sound, every_error_has_a_fault_as_its_cause]
