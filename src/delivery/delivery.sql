-- Taking events, and saying what became of them.

CREATE FUNCTION outbox.consume(subscription text, max_events integer DEFAULT 100)
RETURNS SETOF outbox.message ROWS 100 LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_consume';
COMMENT ON FUNCTION outbox.consume IS 'takes a batch of events, which are done when this transaction commits';

CREATE FUNCTION outbox.process(subscription text, handler text, max_events integer DEFAULT 100)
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
COMMENT ON FUNCTION outbox.release IS 'hands back all that is open in a delivery, and counts no attempt';

CREATE FUNCTION outbox.extend(delivery_id uuid, duration interval)
RETURNS timestamptz LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_extend';
COMMENT ON FUNCTION outbox.extend IS 'makes a lease end that long from now';

CREATE FUNCTION outbox.wait(subscription text, timeout interval DEFAULT '5s')
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_wait';
COMMENT ON FUNCTION outbox.wait IS 'true as soon as a free lane has work; false after the timeout';

CREATE FUNCTION outbox.open_leases(subscription text)
RETURNS integer LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_open_leases';
COMMENT ON FUNCTION outbox.open_leases IS 'how many lanes have a lease that is not finished';
