-- Taking events, and saying what became of them.

CREATE FUNCTION outbox.consume(subscription text, max_events integer DEFAULT 100)
RETURNS SETOF outbox.message ROWS 100 LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_consume';
COMMENT ON FUNCTION outbox.consume IS 'takes a batch of events, which are done when this transaction commits';

-- Each event takes a subtransaction.  Past 64 in a transaction, every other connection's visibility checks slow down.
CREATE FUNCTION outbox.process(subscription text, handler text, max_events integer DEFAULT 50)
RETURNS integer LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_process';
COMMENT ON FUNCTION outbox.process IS 'consumes a batch through a function, and sets aside the events on which it fails';

CREATE FUNCTION outbox.lease(subscription text, max_events integer DEFAULT 100, duration interval DEFAULT '30s')
RETURNS SETOF outbox.message ROWS 100 LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_lease';
COMMENT ON FUNCTION outbox.lease IS 'takes a batch of events for a time, to be acknowledged later';

CREATE FUNCTION outbox.ack(delivery_id uuid)
RETURNS integer LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_ack';
COMMENT ON FUNCTION outbox.ack(uuid) IS 'marks all that is open in a delivery as done';

CREATE FUNCTION outbox.ack(delivery_id uuid, ids uuid[])
RETURNS integer LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_ack_some';
COMMENT ON FUNCTION outbox.ack(uuid, uuid[]) IS 'marks some events of a delivery as done';

CREATE FUNCTION outbox.nack(delivery_id uuid, ids uuid[], error text DEFAULT NULL, retry_in interval DEFAULT NULL)
RETURNS uuid[] LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_nack';
COMMENT ON FUNCTION outbox.nack IS 'hands failed events back, with those that follow them in their keys';

CREATE FUNCTION outbox.release(delivery_id uuid)
RETURNS integer LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_release';
COMMENT ON FUNCTION outbox.release(uuid) IS 'hands back all that is open in a delivery, and counts no attempt';

CREATE FUNCTION outbox.release(delivery_id uuid, ids uuid[], error text DEFAULT NULL, retry_in interval DEFAULT NULL)
RETURNS uuid[] LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_release_some';
COMMENT ON FUNCTION outbox.release(uuid, uuid[], text, interval) IS 'hands events back as nack does, at no attempt';

CREATE FUNCTION outbox.extend(delivery_id uuid, duration interval)
RETURNS timestamptz LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_extend';
COMMENT ON FUNCTION outbox.extend IS 'makes a lease end that long from now';

CREATE FUNCTION outbox.wait(subscription text, timeout interval DEFAULT '5s')
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_wait';
COMMENT ON FUNCTION outbox.wait IS 'true as soon as the subscription has work; false after the timeout';

CREATE FUNCTION outbox.wait_any(subscriptions text[], timeout interval DEFAULT '5s')
RETURNS text[] LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_wait_any';
COMMENT ON FUNCTION outbox.wait_any IS 'the subscriptions that have work, as soon as any has; none after the timeout';

CREATE FUNCTION outbox.peek(subscription text, max_events integer DEFAULT 10)
RETURNS SETOF outbox.message STABLE ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_peek';
COMMENT ON FUNCTION outbox.peek IS 'shows the events that are due next, and takes nothing';

CREATE FUNCTION outbox.rewinds(subscription text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_rewinds';
COMMENT ON FUNCTION outbox.rewinds IS 'how often a subscription has been moved by seek, or created anew';

CREATE FUNCTION outbox.topics(subscription text)
RETURNS text[] LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_topics';
COMMENT ON FUNCTION outbox.topics IS 'the patterns of a subscription';

CREATE FUNCTION outbox.failed_events(subscription text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_failed_events';
COMMENT ON FUNCTION outbox.failed_events IS 'how many events of a subscription have failed and are not done';

CREATE FUNCTION outbox.lease_errors(delivery_id uuid)
RETURNS TABLE (id uuid, error text, failed_at timestamptz)
ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_lease_errors';
COMMENT ON FUNCTION outbox.lease_errors IS 'the last failure of each open event of a lease that has failed before';

CREATE FUNCTION outbox.open_leases(subscription text)
RETURNS integer LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_open_leases';
COMMENT ON FUNCTION outbox.open_leases IS 'how many leases are not finished';
