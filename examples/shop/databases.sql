-- Three services, each with a database of its own.

CREATE DATABASE shop_orders;
CREATE DATABASE shop_stock;
CREATE DATABASE shop_payments;

\connect shop_orders
CREATE EXTENSION outbox;
CREATE TABLE orders (
	id int PRIMARY KEY,
	request jsonb NOT NULL,		-- customer, item, quantity and amount
	state text NOT NULL DEFAULT 'pending'
);

\connect shop_stock
CREATE EXTENSION outbox;
CREATE TABLE stock (item text PRIMARY KEY, available int NOT NULL CHECK (available >= 0), reserved int NOT NULL DEFAULT 0);
INSERT INTO stock VALUES ('lamp', 1000), ('piano', 0);

-- A negative quantity gives stock back.  False if there is too little.
CREATE FUNCTION reserve(item text, quantity int) RETURNS boolean LANGUAGE sql AS $$
	WITH changed AS (
		UPDATE stock SET available = available - quantity, reserved = reserved + quantity
		WHERE item = reserve.item AND available >= quantity RETURNING item)
	SELECT EXISTS (TABLE changed)
$$;

\connect shop_payments
CREATE EXTENSION outbox;
CREATE TABLE account (customer text PRIMARY KEY, balance int NOT NULL CHECK (balance >= 0), spent int NOT NULL DEFAULT 0);
INSERT INTO account VALUES ('rich', 10000), ('poor', 5);

-- False if there is too little.
CREATE FUNCTION charge(customer text, amount int) RETURNS boolean LANGUAGE sql AS $$
	WITH changed AS (
		UPDATE account SET balance = balance - amount, spent = spent + amount
		WHERE customer = charge.customer AND balance >= amount RETURNING customer)
	SELECT EXISTS (TABLE changed)
$$;
