"""The applications.  Each step is one operation, may be interrupted anywhere, and returns whether it did work."""
import random
import threading
import time
import traceback
from typing import NamedTuple

from client import Client, Hold, Interrupted

ACCOUNTS = 100  # at each site
ISOLATION_LEVELS = ('READ COMMITTED',) * 3 + ('REPEATABLE READ', 'SERIALIZABLE')
GLOBAL_TIMEOUT = '1500ms'
PAUSE = 0.03

DECIDE = 'SELECT outbox.decide(%s, %s)'
TRY = "SELECT tcc_phase('try', %s, %s)"


def make_order(seed, operation):
    """The same for every client that sends this operation."""
    dice = random.Random(f'{seed} {operation}')
    is_busy_account = dice.random() < 0.5
    return {'operation': operation, 'from': dice.randrange(5 if is_busy_account else ACCOUNTS),
            'to': ACCOUNTS + dice.randrange(ACCOUNTS), 'amount': dice.randint(1, 99), 'flaky': dice.random() < 0.05,
            'refused_at': dice.choice([None, None, None, 'deposit', 'notify', 'review', 'approve'])}


class Actor:
    is_paced = True

    def __init__(self, bank, name):
        self.name = name
        self.seed = bank.seed
        self.journal = bank.journal
        self.dice = random.Random(f'{bank.seed} {name}')
        self.home = Client(bank.home, name, bank.journal)
        self.partner = Client(bank.partner, name, bank.journal)
        self.sides = {'from': self.home, 'to': self.partner}
        self.count = 0
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self.run, daemon=True)

    def step(self):
        raise NotImplementedError

    def chance(self, probability):
        return self.dice.random() < probability

    def try_step(self):
        try:
            return self.step()
        except Interrupted:
            return False

    def run(self):
        try:
            while not self.stopping.is_set():
                did_work = self.try_step()
                self.journal.progress[self.name] += bool(did_work)
                if self.is_paced or not did_work:
                    time.sleep(PAUSE)
        except Exception:
            self.journal.surprises.append(traceback.format_exc())


class Payer(Actor):
    """All payers go through the same keys, so they race for them and repeat each other."""

    def pay(self, order):
        key = order['operation']
        if self.chance(0.3):
            return self.home.value("SELECT outbox.once('payment', %s, %s, 'pay')", key, order)
        is_new, result = self.home.rows("SELECT is_new, result FROM outbox.claim('payment', %s, %s)", key, order)[0]
        if not is_new:
            return result
        if self.chance(0.2):
            self.home.rows('SAVEPOINT mistake')
            self.journal.rolled_back.add(self.home.value('SELECT pay(%s)', order))
            self.home.rows('ROLLBACK TO mistake')
        return self.home.value("SELECT outbox.complete('payment', %s, pay(%s))", key, order)

    def step(self):
        number = self.dice.randint(0, self.count) if self.chance(0.1) else self.count
        order = make_order(self.seed, f'payment {number}')
        if self.chance(0.1):
            with self.home.transaction(end='ROLLBACK'):
                self.journal.rolled_back.add(self.home.value('SELECT pay(%s)', order))
                self.pay(order)
            return False
        with self.home.transaction(self.dice.choice(ISOLATION_LEVELS)):
            result = self.pay(order)
        self.journal.answers[order['operation']].append(result)
        self.count = max(self.count, number + 1)
        return True


class Coordinator(Actor):
    """What it leaves undone, by a fault or by choice, is left to maintenance."""
    protocol = ''
    refusals: tuple = ()

    def enlist(self, global_id, side, order):
        raise NotImplementedError

    def begin(self, timeout=GLOBAL_TIMEOUT):
        with self.home.transaction():
            global_id = self.home.value('SELECT outbox.begin_global(%s, %s::interval)', self.protocol, timeout)
            order = make_order(self.seed, f'{self.protocol} {global_id}')
            return global_id, order, {side: self.enlist(global_id, side, order) for side in self.sides}

    def decide(self, global_id, outcome):
        # A commit is refused past the timeout, and while the partner is down.
        decision = self.home.commit(DECIDE, global_id, outcome, allow=('OB006',))
        self.journal.answers[f'{self.protocol} {global_id}'].append(decision)
        return decision


class TwoPhase(Coordinator):
    protocol = '2pc'

    def enlist(self, global_id, side, order):
        return self.home.value('SELECT outbox.enlist(%s, %s, %s)', global_id, side, 'partner' if side == 'to' else None)

    def prepare(self, order, side, gid):
        with self.sides[side].transaction(end=f"PREPARE TRANSACTION '{gid}'") as branch:
            branch.rows('SELECT post(%s, %s, %s, %s::int)', order, side, side, 1 if side == 'to' else -1)

    def step(self):
        global_id, order, gids = self.begin()
        outcome = 'abort' if self.chance(0.2) else 'commit'
        try:
            for side, gid in gids.items():
                self.prepare(order, side, gid)
        except Interrupted:
            outcome = 'abort'
        if self.chance(0.02):
            return False
        decision = self.decide(global_id, outcome)
        if self.chance(0.7):
            self.home.rows('CALL outbox.resolve(%s)', global_id)
        return decision == 'commit'


class TryConfirmCancel(Coordinator):
    protocol = 'tcc'

    def enlist(self, global_id, side, order):
        return self.home.value('SELECT outbox.enlist(%s, %s, %s, %s)', global_id, side,
                               f'command.{self.sides[side].site.name}', {**order, 'side': side})

    def reserve(self, order, side, branch_id):
        return self.sides[side].commit(TRY, branch_id, {**order, 'side': side})

    def step(self):
        global_id, order, branches = self.begin()
        if self.chance(0.1):
            # Each Try races with its own Cancel.
            self.decide(global_id, 'abort')
            for side, branch_id in branches.items():
                self.reserve(order, side, branch_id)
            return False

        votes = []
        for side, branch_id in branches.items():
            for _ in range(self.dice.choice([1, 1, 2])):
                is_reserved = self.reserve(order, side, branch_id)
            votes.append(is_reserved and not self.chance(0.1))
            self.home.commit('SELECT outbox.vote(%s, %s)', branch_id, votes[-1], allow=('OB006',))
        return not self.chance(0.05) and self.decide(global_id, 'commit' if all(votes) else 'abort') == 'commit'


class SagaStarter(Actor):
    def step(self):
        number = self.dice.randint(0, self.count) if self.chance(0.2) else self.count
        order = make_order(self.seed, f'saga {number}')
        saga_id = self.home.commit("SELECT outbox.start_saga('transfer', %s, %s)", order['operation'], order)
        self.journal.answers[order['operation']].append(str(saga_id))
        self.count = max(self.count, number + 1)

        # Without its signal the review times out.  Each signal has a result of its own, and only one may count.
        if self.chance(0.95):
            signal = {'number': self.dice.getrandbits(48)}
            if self.home.commit("SELECT outbox.signal_saga('transfer', %s, 'review', %s, %s)",
                                order['operation'], order['refused_at'] != 'review', signal):
                self.journal.answers[f"review of {order['operation']}"].append(signal['number'])
        if self.chance(0.1):
            self.home.commit("SELECT outbox.cancel_saga(%s, 'second thoughts')", saga_id, allow=('OB006',))
        return True


class Consumer(Actor):
    """Runs a statement that takes a batch and does its work in the same transaction."""
    is_paced = False

    def __init__(self, bank, name, side, sql):
        super().__init__(bank, name)
        self.client = self.sides[side]
        self.sql = sql

    def step(self):
        end = 'ROLLBACK' if self.chance(0.05) else 'COMMIT'
        with self.client.transaction(self.dice.choice(ISOLATION_LEVELS), end):
            count = self.client.value(self.sql)
        return count > 0 and end == 'COMMIT'


class Event(NamedTuple):
    id: str
    key: str
    payload: dict


class Lease:
    """Notes in the journal for how long each key was surely its own: from the commit to the answer, or the expiry."""

    def __init__(self, journal, rows, expires_at):
        self.id = rows[0][0]
        self.events = [Event(*row[1:]) for row in rows]
        self.holds = {event.key: Hold(event.key, self.id, time.time(), expires_at) for event in self.events}
        journal.holds.extend(self.holds.values())

    def give_up(self, keys):
        for key in keys:
            self.holds[key].end = min(self.holds[key].end, time.time())


class Leaser(Actor):
    """Takes events at home and records them at the partner, behind receive().

    It has up to two leases open, and works on them in either order.  Now and then it leaves one to expire.
    """
    is_paced = False

    def lease(self, max_events=50, seconds=1.0):
        asked_at = time.time()
        with self.home.transaction():
            rows = self.home.rows("SELECT delivery_id, id::text, key, payload FROM outbox.lease('statements', %s::int, "
                                  'make_interval(secs => %s))', max_events, seconds)
        return Lease(self.journal, rows, asked_at + seconds) if rows else None

    def record(self, events):
        self.journal.arrivals['lease'].extend(event.id for event in events)
        with self.partner.transaction():
            for event in events:
                self.partner.rows("INSERT INTO arrival (channel, event_id) SELECT 'receive', %s::uuid "
                                  "WHERE outbox.receive('statements', %s::uuid, %s)", event.id, event.id, event.payload)

    def end(self, verb, lease):
        lease.give_up(lease.holds)
        self.home.rows(f'SELECT outbox.{verb}(%s)', lease.id, allow=('OB005',))

    def work_on(self, lease):
        events = lease.events
        if self.chance(0.3):
            # One key is free again while the lease keeps the others.
            key = self.dice.choice(events).key
            first = [event for event in events if event.key == key]
            events = [event for event in events if event.key != key]
            self.record(first)
            lease.give_up([key])
            self.home.rows('SELECT outbox.ack(%s, %s::uuid[])', lease.id, [e.id for e in first], allow=('OB005',))
        self.record(events)
        self.end('release' if self.chance(0.05) else 'ack', lease)

    def step(self):
        if self.count % 20 == 1 and not self.stopping.is_set() and self.lease(3, seconds=0.2):
            self.journal.leases['left to expire'] += 1
        leases = list(filter(None, [self.lease(self.dice.choice([1, 3, 50])), self.lease()]))
        self.journal.leases['open beside another'] += len(leases) > 1
        self.count += bool(leases)
        for lease in self.dice.sample(leases, len(leases)):
            self.work_on(lease)
        return bool(leases)


class LaneChanger(Actor):
    """Raises and lowers the lanes of every subscription, under load."""

    def step(self):
        client = self.dice.choice([self.home, self.partner])
        name, = self.dice.choice(client.rows('SELECT name FROM outbox.subscriptions ORDER BY name'))
        client.commit('SELECT outbox.alter_subscription(%s, lanes => %s::int)', name, self.dice.choice([1, 2, 3, 8]))
        self.stopping.wait(0.2)
        return True
