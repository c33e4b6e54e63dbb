-- The order service runs a saga, and tells the others what to do.
-- A relay carries each subscription "to_X" to the database shop_X, and "courier" to courier.py.

\ir databases.sql

\connect shop_orders
SELECT FROM outbox.subscribe('to_stock', '{stock.*}');
SELECT FROM outbox.subscribe('to_payments', '{payments.*}');
SELECT FROM outbox.subscribe('courier', '{courier.*}');

CREATE FUNCTION set_order_state(command jsonb) RETURNS jsonb LANGUAGE sql AS $$
	UPDATE orders SET state = CASE
		WHEN command ->> 'phase' = 'compensation' THEN 'rejected'
		WHEN command ->> 'step' = 'open' THEN 'open'
		ELSE 'approved' END
	WHERE id = (command ->> 'key')::int
	RETURNING to_jsonb(state)
$$;

-- Once the customer has paid, there is no way back.
SELECT FROM outbox.define_saga('order', '[
	{"name": "open", "action": {"function": "set_order_state"}, "compensation": {"function": "set_order_state"}},
	{"parallel": [
		{"name": "reserve", "action": {"topic": "stock.reserve"}, "compensation": {"topic": "stock.release"}},
		{"name": "book", "action": {"topic": "courier.book"}, "compensation": {"topic": "courier.cancel"}}]},
	{"name": "review", "await": "approval", "timeout": "7 days"},
	{"name": "charge", "action": {"topic": "payments.charge"}, "pivot": true},
	{"name": "approve", "action": {"function": "set_order_state"}}]');

CREATE PROCEDURE review_order(id int, approved boolean) LANGUAGE sql AS $$
	SELECT outbox.signal_saga('order', id::text, 'approval', approved, to_jsonb(current_user));
$$;

-- A small order is approved at once, and the saga keeps that signal for its step.  A large one waits for a person.
CREATE PROCEDURE place_order(id int, request jsonb) LANGUAGE sql AS $$
	INSERT INTO orders VALUES (id, request);
	SELECT outbox.start_saga('order', id::text, request);
	SELECT outbox.signal_saga('order', id::text, 'approval') WHERE (request -> 'amount')::int < 1000;
$$;

\connect shop_stock
SELECT FROM outbox.subscribe('inbox', '{stock.*}');
SELECT FROM outbox.subscribe('to_orders', '{outbox.replies.*}');

CREATE FUNCTION handle(message outbox.message) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	request jsonb := message.payload -> 'input';
	direction int := CASE message.topic WHEN 'stock.reserve' THEN 1 ELSE -1 END;
BEGIN
	IF outbox.saga_enter('stock', message.payload) = 'apply' THEN
		PERFORM outbox.saga_leave('stock', message.payload, reserve(request ->> 'item', direction * (request -> 'quantity')::int));
	END IF;
END $$;

-- If one command raises an error, process sets it aside and goes on with the others.
CREATE FUNCTION work() RETURNS int LANGUAGE sql RETURN outbox.process('inbox', 'handle');

\connect shop_payments
SELECT FROM outbox.subscribe('inbox', '{payments.*}');
SELECT FROM outbox.subscribe('to_orders', '{outbox.replies.*}');

CREATE FUNCTION handle(message outbox.message) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	request jsonb := message.payload -> 'input';
BEGIN
	IF outbox.saga_enter('payments', message.payload) = 'apply' THEN
		PERFORM outbox.saga_leave('payments', message.payload, charge(request ->> 'customer', (request -> 'amount')::int));
	END IF;
END $$;

CREATE FUNCTION work() RETURNS int LANGUAGE sql RETURN outbox.process('inbox', 'handle');
