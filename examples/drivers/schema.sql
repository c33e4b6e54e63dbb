-- The database that each recipe expects.  Run it as a superuser, and the recipe as "shop".

CREATE EXTENSION IF NOT EXISTS outbox;

DO $$
BEGIN
	CREATE ROLE shop LOGIN;
EXCEPTION WHEN duplicate_object THEN
	NULL;
END
$$;

CREATE TABLE orders (id int PRIMARY KEY);
CREATE TABLE account (balance int NOT NULL);
INSERT INTO account VALUES (100);
GRANT SELECT, INSERT, UPDATE ON orders, account TO shop;

SELECT outbox.subscribe('shipping', '{order.*}');
SELECT outbox.grant_access('shop', 'publish', 'order.*');
SELECT outbox.grant_access('shop', 'claim', 'charges');
SELECT outbox.grant_access('shop', 'consume', 'shipping');
