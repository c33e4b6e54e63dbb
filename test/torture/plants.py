"""Real misconduct in a bank at rest, to show that each check can fail.

Each plant returns a text that the violation must name.
"""
from contextlib import suppress

import checker
from client import Interrupted
from workload import Leaser, TryConfirmCancel, TwoPhase, make_order

PAY_ONCE = "SELECT outbox.once('payment', %s, %s, 'pay')"
PATIENT = '10min'


def order_for(bank, operation):
    return {**make_order(bank.seed, operation), 'flaky': False}


def ack_without_working(bank):
    worker = Leaser(bank, 'plant')
    event_id = worker.home.commit('SELECT pay(%s)', order_for(bank, 'payment unread'))
    worker.end('ack', worker.lease())
    return event_id


def send_before_commit(bank):
    worker = Leaser(bank, 'plant')
    order = order_for(bank, 'payment imagined')
    with worker.home.transaction(end='ROLLBACK'):
        event_id = worker.home.value('SELECT pay(%s)', order)
        worker.partner.commit("SELECT outbox.import_event(%s::uuid, 'ledger.home', %s)", event_id, order)
    return event_id


def forget_a_key_and_retry(bank):
    client = Leaser(bank, 'plant').home
    order = order_for(bank, 'payment twice')
    client.commit(PAY_ONCE, order['operation'], order)
    client.commit("SELECT outbox.forget('payment', %s, 'a plant')", order['operation'])
    client.commit(PAY_ONCE, order['operation'], order)
    return order['operation']


def answer_before_commit(bank):
    order = order_for(bank, 'payment promised')
    with Leaser(bank, 'plant').home.transaction(end='ROLLBACK') as client:
        bank.journal.answers[order['operation']].append(client.value(PAY_ONCE, order['operation'], order))
    return order['operation']


def work_a_batch_backwards(bank):
    worker = Leaser(bank, 'plant')
    event_ids = [worker.home.commit('SELECT pay(%s)', {**order_for(bank, f'payment {word}'), 'from': 0})
                 for word in ('earlier', 'later')]
    lease = worker.lease()
    worker.record(lease.events[::-1])
    worker.end('ack', lease)
    return event_ids[0]


def void_a_lease_behind_its_worker(bank):
    worker = Leaser(bank, 'plant')
    worker.home.commit('SELECT pay(%s)', order_for(bank, 'payment contested'))
    worker.lease(seconds=60)
    worker.home.commit("SELECT outbox.seek('statements', 'infinity')")
    second = worker.lease(seconds=60)
    worker.work_on(second)
    return str(second.id)


def commit_one_branch_by_hand(bank):
    actor = TwoPhase(bank, 'plant')
    global_id, order, gids = actor.begin(PATIENT)
    for side, gid in gids.items():
        actor.prepare(order, side, gid)
    actor.partner.rows(f"COMMIT PREPARED '{gids['to']}'")
    actor.decide(global_id, 'abort')
    return order['operation']


def reserve_without_the_barrier(bank):
    actor = TryConfirmCancel(bank, 'plant')
    global_id, order, _ = actor.begin(PATIENT)
    actor.decide(global_id, 'abort')
    actor.home.commit("SELECT post(%s, 'try from', 'from', -1)", order)
    return order['operation']


def refund_a_completed_saga(bank):
    key = bank.home.value("SELECT min(key) FROM outbox.sagas WHERE state = 'completed'")
    Leaser(bank, 'plant').home.commit('SELECT refund(%s)', {'input': order_for(bank, key)})
    return f'{key} is completed'


def change_a_balance(bank):
    bank.home.query('UPDATE account SET balance = balance + 1 WHERE id = 7')
    return 'account 7 '


def skip_an_index(bank):
    ready = "UPDATE pg_index SET indisready = %s, indisvalid = %s WHERE indexrelid = 'outbox.planted'::regclass"
    bank.partner.query('CREATE INDEX planted ON outbox.idempotency_key (completed_at)')
    bank.partner.query(ready, False, False)
    bank.partner.query("SELECT outbox.receive('plant', 'key', '1')")
    bank.partner.query(ready, True, True)
    return 'outbox.planted'


def leave_a_claim_open(bank):
    with suppress(Interrupted):
        Leaser(bank, 'plant').home.commit("SELECT outbox.claim('plant', 'key', '1')")
    return 'OB004'


# The first three lease their own events, so nothing else may be waiting.
PLANTS = [
    (ack_without_working, checker.no_committed_event_is_missing),
    (work_a_batch_backwards, checker.order_holds_within_each_key),
    (void_a_lease_behind_its_worker, checker.no_key_is_in_two_live_leases),
    (send_before_commit, checker.no_event_is_from_a_rolled_back_transaction),
    (forget_a_key_and_retry, checker.each_key_has_one_effect),
    (answer_before_commit, checker.each_answer_still_stands),
    (commit_one_branch_by_hand, checker.no_outcome_is_split),
    (reserve_without_the_barrier, checker.no_outcome_is_split),
    (refund_a_completed_saga, checker.no_outcome_is_split),
    (change_a_balance, checker.money_is_conserved),
    (skip_an_index, checker.amcheck_finds_every_index_sound),
    (leave_a_claim_open, checker.every_error_has_a_fault_as_its_cause),
]
