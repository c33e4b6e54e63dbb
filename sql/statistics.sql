-- Writes below the executor are counted for their own table, since autovacuum goes by those counts.
\pset tuples_only on
\pset format unaligned
SELECT count(outbox.publish('t', '1'));

-- PostgreSQL 14 sends a backend's counts off every half second, and then gives their slots to other tables.
SELECT count(*) FROM pg_sleep(0.5);
BEGIN;
SELECT pg_stat_get_xact_tuples_inserted('outbox.event'::regclass) AS before \gset
SELECT count(outbox.publish('t', '1')) FROM generate_series(1, 3);
SELECT pg_stat_get_xact_tuples_inserted('outbox.event'::regclass) - :before;
COMMIT;
