-- A superuser runs this once.  Everything else is done by the role "shop".
CREATE ROLE shop LOGIN CREATEDB;
CREATE DATABASE shop OWNER shop;
CREATE DATABASE shop_template IS_TEMPLATE true;

-- Migrations subscribe and define sagas, and that takes admin.
\connect shop
CREATE EXTENSION outbox;
SELECT outbox.grant_access('shop', 'admin');

-- Django makes its database for tests as a copy of this one.
\connect shop_template
CREATE EXTENSION outbox;
SELECT outbox.grant_access('shop', 'admin');
SELECT outbox.set_testing(true);
GRANT CREATE ON SCHEMA public TO shop;
