-- Nobody is in charge: each service reacts to the others' events, with only publish, consume and receive.
-- A relay carries each subscription "to_X" to the database shop_X.
--
--   order.placed -> stock.reserved -> payment.taken                        approved
--                                  -> payment.declined -> stock.released   rejected
--                -> stock.refused                                          rejected

\ir databases.sql

\connect shop_orders
SELECT FROM outbox.subscribe('inbox', '{payment.taken, stock.refused, stock.released}');
SELECT FROM outbox.subscribe('to_stock', '{order.placed}');

CREATE PROCEDURE place_order(id int, request jsonb) LANGUAGE sql AS $$
	INSERT INTO orders VALUES (id, request, 'open');
	SELECT outbox.publish('order.placed', request, id::text);
$$;

CREATE FUNCTION work() RETURNS void LANGUAGE sql AS $$
	WITH event AS MATERIALIZED (SELECT * FROM outbox.consume('inbox') WHERE outbox.receive('orders', id, payload))
	UPDATE orders SET state = CASE event.topic WHEN 'payment.taken' THEN 'approved' ELSE 'rejected' END
	FROM event WHERE orders.id = event.key::int
$$;

\connect shop_stock
SELECT FROM outbox.subscribe('inbox', '{order.placed, payment.declined}');
SELECT FROM outbox.subscribe('to_payments', '{stock.reserved}');
SELECT FROM outbox.subscribe('to_orders', '{stock.refused, stock.released}');

CREATE FUNCTION work() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	event outbox.message;
	item text;
	quantity int;
BEGIN
	FOR event IN SELECT * FROM outbox.consume('inbox') LOOP
		CONTINUE WHEN NOT outbox.receive('stock', event.id, event.payload);
		item := event.payload ->> 'item';
		quantity := event.payload -> 'quantity';
		IF event.topic = 'payment.declined' THEN
			PERFORM reserve(item, -quantity);
			PERFORM outbox.publish('stock.released', event.payload, event.key);
		ELSIF reserve(item, quantity) THEN
			PERFORM outbox.publish('stock.reserved', event.payload, event.key);
		ELSE
			PERFORM outbox.publish('stock.refused', event.payload, event.key);
		END IF;
	END LOOP;
END $$;

\connect shop_payments
SELECT FROM outbox.subscribe('inbox', '{stock.reserved}');
SELECT FROM outbox.subscribe('to_orders', '{payment.taken}');
SELECT FROM outbox.subscribe('to_stock', '{payment.declined}');

CREATE FUNCTION work() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	event outbox.message;
BEGIN
	FOR event IN SELECT * FROM outbox.consume('inbox') LOOP
		CONTINUE WHEN NOT outbox.receive('payments', event.id, event.payload);
		IF charge(event.payload ->> 'customer', (event.payload -> 'amount')::int) THEN
			PERFORM outbox.publish('payment.taken', event.payload, event.key);
		ELSE
			PERFORM outbox.publish('payment.declined', event.payload, event.key);
		END IF;
	END LOOP;
END $$;
