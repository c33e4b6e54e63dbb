SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA outbox;
ALTER SCHEMA outbox OWNER TO shop;
CREATE EXTENSION IF NOT EXISTS outbox WITH SCHEMA outbox;
COMMENT ON EXTENSION outbox IS 'transactional outbox, idempotency keys, two-phase commit, TCC and sagas';
CREATE FUNCTION public.ship(command jsonb) RETURNS jsonb
    LANGUAGE sql
    AS $$ SELECT command -> 'results' $$;
ALTER FUNCTION public.ship(command jsonb) OWNER TO shop;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.booking (
    global_id uuid,
    branch_id text
);
ALTER TABLE public.booking OWNER TO shop;
CREATE TABLE public.checkout (
    saga_id uuid
);
ALTER TABLE public.checkout OWNER TO shop;
CREATE TABLE public.leased (
    delivery_id uuid,
    id uuid,
    payload jsonb
);
ALTER TABLE public.leased OWNER TO shop;
CREATE TABLE public.payment (
    reference text NOT NULL,
    note text
);
ALTER TABLE public.payment OWNER TO shop;
COPY outbox.access_grant (grantee, capability, names) FROM stdin;
clerk	publish	café.*
\.
COPY outbox.applied_setup (kind, name, value) FROM stdin;
\.
COPY outbox.coordinator_origin (database, timeline, backup, copy_mark) FROM stdin;
\.
COPY outbox.delayed (subscription, lane, due_at, "position", events) FROM stdin;
\.
COPY outbox.discarded (subscription, "position") FROM stdin;
\.
COPY outbox.event ("position", leader, stored_at, id, key_hash, topic, payload, key, type, payload_bytes, headers, version, deliver_at, published_at) FROM stdin;
1	1	2026-12-30 05:39:25.667775+00	01a2c575-dd63-7c66-8bf8-4ec7bc2dba10	1973302099	café.orders	{"n": 1}	café	\N	\N	\N	\N	\N	\N
2	1	2026-12-30 05:39:25.667991+00	01a2c575-dd63-7fdb-95ca-194b4d96bec7	1973302099	café.orders	{"n": 2}	café	\N	\N	\N	\N	\N	\N
3	3	2026-12-30 05:39:25.670947+00	01a2c575-dd66-7f26-9228-c848e22c4993	-1383299446	café.orders	{"n": 3}	café3	\N	\N	\N	\N	\N	\N
4	3	2026-12-30 05:39:25.670978+00	01a2c575-dd66-7fa5-8c29-1c1e8f2e5bea	1875710186	café.orders	{"n": 4}	café4	\N	\N	\N	\N	\N	\N
5	3	2026-12-30 05:39:25.670982+00	01a2c575-dd66-7fb6-a6d4-b86afc16912f	-514759057	café.orders	{"n": 5}	café0	\N	\N	\N	\N	\N	\N
6	3	2026-12-30 05:39:25.670985+00	01a2c575-dd66-7fc2-af77-e33142397b65	252472824	café.orders	{"n": 6}	café1	\N	\N	\N	\N	\N	\N
7	3	2026-12-30 05:39:25.670988+00	01a2c575-dd66-7fce-ab04-a1d22675d3af	-677177148	café.orders	{"n": 7}	café2	\N	\N	\N	\N	\N	\N
8	3	2026-12-30 05:39:25.670991+00	01a2c575-dd66-7fdb-a55f-492d40bc750c	-1383299446	café.orders	{"n": 8}	café3	\N	\N	\N	\N	\N	\N
9	3	2026-12-30 05:39:25.670993+00	01a2c575-dd66-7fe3-a3a6-445d6b121b66	1875710186	café.orders	{"n": 9}	café4	\N	\N	\N	\N	\N	\N
10	3	2026-12-30 05:39:25.671006+00	01a2c575-dd67-7018-9d26-792324116ae2	-514759057	café.orders	{"n": 10}	café0	\N	\N	\N	\N	\N	\N
11	3	2026-12-30 05:39:25.671009+00	01a2c575-dd67-7024-a030-283ac02d701e	252472824	café.orders	{"n": 11}	café1	\N	\N	\N	\N	\N	\N
12	3	2026-12-30 05:39:25.671012+00	01a2c575-dd67-7031-a279-45592797be75	-677177148	café.orders	{"n": 12}	café2	\N	\N	\N	\N	\N	\N
13	3	2026-12-30 05:39:25.671015+00	01a2c575-dd67-703d-a6af-8d4abba48aa2	-1383299446	café.orders	{"n": 13}	café3	\N	\N	\N	\N	\N	\N
14	3	2026-12-30 05:39:25.671017+00	01a2c575-dd67-7045-9ce2-7672706995a6	1875710186	café.orders	{"n": 14}	café4	\N	\N	\N	\N	\N	\N
15	3	2026-12-30 05:39:25.67102+00	01a2c575-dd67-7051-b73d-bca5838861b9	-514759057	café.orders	{"n": 15}	café0	\N	\N	\N	\N	\N	\N
16	3	2026-12-30 05:39:25.671023+00	01a2c575-dd67-705e-a1bc-1bce3afb4cb6	252472824	café.orders	{"n": 16}	café1	\N	\N	\N	\N	\N	\N
17	3	2026-12-30 05:39:25.671026+00	01a2c575-dd67-706a-a8ad-d6ae02dc7c20	-677177148	café.orders	{"n": 17}	café2	\N	\N	\N	\N	\N	\N
18	3	2026-12-30 05:39:25.671028+00	01a2c575-dd67-7072-8150-a20854e1455e	-1383299446	café.orders	{"n": 18}	café3	\N	\N	\N	\N	\N	\N
19	3	2026-12-30 05:39:25.671031+00	01a2c575-dd67-707e-99dd-81f3d7256583	1875710186	café.orders	{"n": 19}	café4	\N	\N	\N	\N	\N	\N
20	3	2026-12-30 05:39:25.671033+00	01a2c575-dd67-7087-a8ff-3b6fae929d0c	-514759057	café.orders	{"n": 20}	café0	\N	\N	\N	\N	\N	\N
21	3	2026-12-30 05:39:25.671036+00	01a2c575-dd67-7093-bf9f-5888e3cc64b1	252472824	café.orders	{"n": 21}	café1	\N	\N	\N	\N	\N	\N
22	3	2026-12-30 05:39:25.671038+00	01a2c575-dd67-709b-b4e0-cfab0d4a2ad8	-677177148	café.orders	{"n": 22}	café2	\N	\N	\N	\N	\N	\N
23	23	2026-12-30 05:39:25.676606+00	00000000-0000-0000-0000-000000000001	1973302099	full	\N	café	café	\\x00ff	{"café": "café"}	7	\N	\N
24	24	2026-12-30 05:39:25.679008+00	01a2c575-dd6f-7020-8112-69cd5f9fc404	24	full	"later"	\N	\N	\N	\N	\N	2500-01-01 00:00:00+00	\N
25	25	2026-12-30 05:39:25.680777+00	01a2c575-dd70-7c6e-82d6-a1a3e67c1c8b	25	leased	1	\N	\N	\N	\N	\N	\N	\N
26	25	2026-12-30 05:39:25.68079+00	01a2c575-dd70-7ca3-9990-7db0b67f0b51	26	leased	2	\N	\N	\N	\N	\N	\N	\N
27	27	2026-12-30 05:39:25.689884+00	01a2c575-dd79-7e24-a314-49b26bb81c01	27	leased	3	\N	\N	\N	\N	\N	\N	\N
28	28	2026-12-30 05:39:25.696983+00	01a2c575-dd80-7fba-bd5d-80164822dc85	1973302099	failing	1	café	\N	\N	\N	\N	\N	\N
29	28	2026-12-30 05:39:25.697004+00	01a2c575-dd81-7010-b92e-5be5634f32bc	1973302099	failing	2	café	\N	\N	\N	\N	\N	\N
30	30	2026-12-30 05:39:25.706651+00	00000000-0000-0000-0000-000000000002	1973302099	imported	"café"	café	\N	\N	\N	\N	\N	\N
31	31	2026-12-30 05:39:25.71949+00	01a2c575-dd97-77d7-9562-4baacbd214c6	1973302099	payments	{"new": {"note": "café", "reference": "café"}, "old": null}	café	insert	\N	\N	\N	\N	\N
32	32	2026-12-30 05:39:25.736181+00	01a2c575-dda8-72e5-83ea-fe7ea7f8ecb6	32	stock	{"key": "café", "saga": "café", "step": "café", "input": "café", "phase": "action", "results": {}, "saga_id": "01a2c575-dda8-726e-affc-f569bb01d25c", "step_id": "01a2c575-dda8-726e-8e0e-fc96fe0aa941", "reply_to": "outbox.replies.saga", "issued_at": "2026-12-30T05:39:25.736152+00:00", "retriable": false, "command_id": "e8b47fc3ffd685287a45a624dfa90fe0"}	\N	action	\N	\N	\N	\N	\N
\.
COPY outbox.event_horizon (singleton, high_water, pending, kept_from, revisit_from, stored_at) FROM stdin;
\.
COPY outbox.event_policy (singleton, keep) FROM stdin;
t	500 years
\.
COPY outbox.event_sweep (keep, high_water, pending, kept_from, revisit_from, stretches) FROM stdin;
\.
COPY outbox.failed_item (task, item, since, attempts, retry_at, error_code, error) FROM stdin;
\.
COPY outbox.former_lane (subscription, generation, number, lanes, high_water, pending) FROM stdin;
\.
COPY outbox.former_subscription (id, name, topics, last_position, read_through, rewinds) FROM stdin;
\.
COPY outbox.global_branch (global_id, branch, branch_id, coordinator, participant, enlisted_by, enlisted_at, params, command_id, vote, xid, due_at, attempts, error, outcome, finished_at, mixed, in_doubt, xid_source, error_code) FROM stdin;
01a2c575-dd99-7902-8cde-3ceb26100f38	café	outbox_7724967538001003688.5.16756_01a2c575-dd99-7902-8cde-3ceb26100f38_01a2c575-dd9f-7fa9-bb07-875e85193b71	7724967538001003688.5.16756	seats	shop	2026-12-30 05:39:25.727979+00	"café"	7881207172ded5970cb271be5944ab6d	t	\N	\N	0	\N	\N	\N	f	f	\N	\N
\.
COPY outbox.global_transaction (id, coordinator, protocol, begun_at, deadline, decision, decided_at) FROM stdin;
01a2c575-dd99-7902-8cde-3ceb26100f38	7724967538001003688.5.16756	tcc	2026-12-30 05:39:25.721563+00	2519-10-27 05:39:25.721563+00	\N	\N
\.
COPY outbox.horizon (scope, issued_at) FROM stdin;
\.
COPY outbox.idempotency_key (completed_at, issued_at, purge_at, created_at, lease_until, attempt, abandoned, scope, key, digest, result, params) FROM stdin;
2026-12-30 05:39:25.67634+00	\N	\N	\N	\N	\N	\N	outbox.import	00000000-0000-0000-0000-000000000001	\\x63fc7b7a140265a71165fd18637e26b014100ec59c04a155a43d8b7d8d6f6df3	"full"	\N
2026-12-30 05:39:25.705481+00	\N	\N	\N	\N	\N	\N	café	café	\\x3350c188116c58bddf1f933c49dd746d6a296793c333553ac9e60c2eba1b5986	"café"	\N
\N	\N	\N	2026-12-30 05:39:25.705722+00	2519-10-27 05:39:25.705722+00	\N	\N	café	leased	\\xefb8bfaafac1354be2ed1e5f4d75825007da021674193acb4bd51a445fa7460e	\N	{}
2026-12-30 05:39:25.706019+00	\N	\N	\N	\N	\N	\N	inbox	café	\\x7c36879da88e3bea60ee318ecc0a9f520d75ab23fd7c9c70d5075f283da532f5	\N	\N
2026-12-30 05:39:25.706639+00	\N	\N	\N	\N	\N	\N	outbox.import	00000000-0000-0000-0000-000000000002	\\xb76237a9962b84c92d404fd5c82f251b45caf88f0eb8d00df40c6be82d780c33	"imported"	\N
2026-12-30 05:39:25.719195+00	\N	\N	\N	\N	\N	\N	payments	café	\\x09eb36d3b683baca8ef36c8824d4fdb3507c00ee041bbd5ac644802b04a57dec	\N	\N
\.
COPY outbox.intervention (id, at, role, action, target, reason, detail) FROM stdin;
\.
COPY outbox.key_sweep (only_row, next_block, next_sweep_at) FROM stdin;
\.
COPY outbox.key_version (revision, version, topic, key) FROM stdin;
1	1	café	café
\.
COPY outbox.lane (subscription, number, revision, high_water, last_active, next_due, next_due_position, lease_until, delivery_id, crowd, pending, held, positions, marks, stamp, leases, waiting, heads, retry_debt, next_delayed, next_delayed_position, former_through) FROM stdin;
1	0	-8430082681013071715	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	-1586578711683408187	\N	\N	\N	\N	\N	\N	\N
1	1	-8430082681013071715	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	-1586578711683408187	\N	\N	\N	\N	\N	\N	\N
1	2	-8430082681013071715	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	-1586578711683408187	\N	\N	\N	\N	\N	\N	\N
1	3	1	2	2026-12-30 05:39:25.669126+00	\N	\N	\N	\N	\N	\N	\N	\N	\N	-1586578711683408187	\N	\N	\N	\N	\N	\N	\N
2	0	-1740406604040784841	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	3480813208081569681	\N	\N	\N	\N	\N	\N	\N
3	0	1	26	2026-12-30 05:39:25.68769+00	\N	\N	\N	\N	\N	\N	\N	\N	\N	-2729923116262856635	{56818755898428}	\N	\N	\N	\N	\N	\N
4	0	2	29	2026-12-30 05:39:25.69844+00	\N	\N	\N	\N	\N	\N	{0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,2,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0}	\N	\N	-1939922553806325113	{57904687359844}	\N	\N	\N	\N	\N	\N
5	0	-1966023403324583534	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	3932046806649167067	\N	\N	\N	\N	\N	\N	\N
6	0	-3245644509112154302	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	6491289018224308603	\N	\N	\N	\N	\N	\N	\N
7	0	-4685599063509427519	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	-9075545946690696579	\N	\N	\N	\N	\N	\N	\N
\.
COPY outbox.lease (delivery_id, lease_until, subscription, batch_limit, rows_hidden, events) FROM stdin;
00000003-0000-8133-ad25-c30c3c194db6	2519-10-27 05:39:25.687427+00	3	0	f	\\x32cdffffffdfa79ce0a7010002fdffffffbfdabdf13e00
00000004-0000-8134-a9fc-5227646c1907	2026-12-30 05:39:55.698431+00	4	0	f	\\x38a6cdf1d9aef0fd9b6a0002ffffffffbf86cf996200
\.
COPY outbox.lease_progress (delivery_id, part, revision, states) FROM stdin;
00000003-0000-8133-ad25-c30c3c194db6	0	1	\\x01
00000004-0000-8134-a9fc-5227646c1907	0	1	\\x0e
\.
COPY outbox.lost_lease (delivery_id, lost_at) FROM stdin;
\.
COPY outbox.maintenance_failure (step, since, sqlstate, message) FROM stdin;
\.
COPY outbox.maintenance_heartbeat (only_row, at, in_use) FROM stdin;
\.
COPY outbox.parked ("position", subscription, lane, turn, not_before, due_at, key_hash, attempts, crowd, failed_at, held_key, error, first_failed_at, run) FROM stdin;
29	4	0	29	2026-12-30 05:39:25.703925+00	\N	1973302099	0	0	\N	café	\N	\N	\N
28	4	0	28	infinity	infinity	1973302099	1	0	2026-12-30 05:39:25.703925+00	café	café	2026-12-30 05:39:25.703925+00	\N
\.
COPY outbox.participant_failure (participant, enlisted_by, since, retry_at, error, error_code) FROM stdin;
\.
COPY outbox.participant_stray (participant, gid) FROM stdin;
\.
COPY outbox.retention (scope, keep) FROM stdin;
*	180000 days
\.
COPY outbox.saga (id, name, key, version, input, started_at, state, "position", undoing, awaiting, command_id, cause, refusal, stuck_at, finished_at, history_length, erased_at) FROM stdin;
01a2c575-dda8-726e-affc-f569bb01d25c	café	café	1	"café"	2026-12-30 05:39:25.736152+00	running	1	f	f	\N	\N	\N	\N	\N	2	\N
\.
COPY outbox.saga_barrier (issued_at, kept_from, step_id, scope, state, result) FROM stdin;
\.
COPY outbox.saga_definition (name, version, "position", step, timeout, attempts, pivot, action_topic, action_function, action_owner, compensation_topic, compensation_function, compensation_owner, search_path, defined_by, parallel, sleep, signal) FROM stdin;
café	1	1	café	4320000:00:00	5	f	stock	\N	\N	\N	\N	\N	"$user", public	shop	\N	\N	\N
café	1	2	ship	00:00:30	5	f	\N	public.ship	shop	\N	\N	\N	"$user", public	shop	\N	\N	\N
\.
COPY outbox.saga_held_reply (saga_id, command_id, ok, result) FROM stdin;
\.
COPY outbox.saga_log (saga_id, at, number, event, "position", undoing, attempt, command_id, error, refusal) FROM stdin;
01a2c575-dda8-726e-affc-f569bb01d25c	2026-12-30 05:39:25.736152+00	1	started	\N	\N	\N	\N	\N	\N
01a2c575-dda8-726e-affc-f569bb01d25c	2026-12-30 05:39:25.736153+00	2	sent	1	f	1	e8b47fc3ffd685287a45a624dfa90fe0	\N	\N
\.
COPY outbox.saga_step (saga_id, "position", id, issued_at, phase_began_at, state, attempts, result, error, refusal, command_id, in_flight, stuck, lock_wait, signal_ok, signal_result) FROM stdin;
01a2c575-dda8-726e-affc-f569bb01d25c	1	01a2c575-dda8-726e-8e0e-fc96fe0aa941	2026-12-30 05:39:25.736152+00	2026-12-30 05:39:25.736152+00	running	1	\N	\N	\N	e8b47fc3ffd685287a45a624dfa90fe0	t	\N	\N	\N	\N
\.
COPY outbox.saga_timer (saga_id, due_at, command_id, "position", is_call) FROM stdin;
01a2c575-dda8-726e-affc-f569bb01d25c	2519-10-27 05:39:25.736152+00	e8b47fc3ffd685287a45a624dfa90fe0	1	f
\.
COPY outbox.stream (revision, last_version, consumer, stream) FROM stdin;
1	1	inbox	café
\.
COPY outbox.subscription (id, name, topics, lanes, max_attempts, backoff, max_backoff, dead_holds_key, paused, created_at, created_with, max_leases, rewinds, stamp, never_read_through) FROM stdin;
1	backlog café	{café.ord*}	4	100	00:00:01	01:00:00	t	f	2026-12-30 05:39:25.654153+00	{"lanes": 4, "start": "earliest", "topics": ["café.ord*"], "backoff": 1, "on_dead": "hold", "max_leases": null, "max_backoff": 3600, "max_attempts": 100}	0	0	-1586578711683408187	0
2	full	{full}	1	100	00:00:01	01:00:00	t	f	2026-12-30 05:39:25.671958+00	{"lanes": 1, "start": "earliest", "topics": ["full"], "backoff": 1, "on_dead": "hold", "max_leases": null, "max_backoff": 3600, "max_attempts": 100}	0	0	3480813208081569681	0
3	leased	{leased}	1	100	00:00:01	01:00:00	t	f	2026-12-30 05:39:25.680216+00	{"lanes": 1, "start": "earliest", "topics": ["leased"], "backoff": 1, "on_dead": "hold", "max_leases": 1, "max_backoff": 3600, "max_attempts": 100}	1	0	-2729923116262856635	0
4	failing	{failing}	1	1	00:00:01	01:00:00	t	f	2026-12-30 05:39:25.696156+00	{"lanes": 1, "start": "earliest", "topics": ["failing"], "backoff": 1, "on_dead": "hold", "max_leases": null, "max_backoff": 3600, "max_attempts": 1}	0	0	-1939922553806325113	0
5	seats	{seats}	1	100	00:00:01	01:00:00	t	f	2026-12-30 05:39:25.720323+00	{"lanes": 1, "start": "earliest", "topics": ["seats"], "backoff": 1, "on_dead": "hold", "max_leases": null, "max_backoff": 3600, "max_attempts": 100}	0	0	3932046806649167067	0
6	stock	{stock}	1	100	00:00:01	01:00:00	t	f	2026-12-30 05:39:25.729952+00	{"lanes": 1, "start": "earliest", "topics": ["stock"], "backoff": 1, "on_dead": "hold", "max_leases": null, "max_backoff": 3600, "max_attempts": 100}	0	0	6491289018224308603	0
7	outbox.replies.saga	{outbox.replies.saga}	1	2147483647	00:00:01	01:00:00	f	f	2026-12-30 05:39:25.742517+00	{"lanes": 1, "start": "earliest", "topics": ["outbox.replies.saga"], "backoff": 1, "on_dead": "continue", "max_leases": null, "max_backoff": 3600, "max_attempts": 2147483647}	0	0	-9075545946690696579	0
\.
COPY outbox.tcc_outcome (retained_from, issued_at, scope, branch_id, digest, confirmed) FROM stdin;
\.
COPY outbox.tcc_reservation (reserved_at, issued_at, scope, branch_id, digest) FROM stdin;
2026-12-30 05:39:25.728677+00	2026-12-30 05:39:25.727979+00	seats	outbox_7724967538001003688.5.16756_01a2c575-dd99-7902-8cde-3ceb26100f38_01a2c575-dd9f-7fa9-bb07-875e85193b71	\\x7c36879da88e3bea60ee318ecc0a9f520d75ab23fd7c9c70d5075f283da532f5
\.
COPY outbox.testing_mark (only_row) FROM stdin;
\.
COPY outbox.topic_horizon (topic, stored_at) FROM stdin;
\.
COPY outbox.topic_retention (topics, keep) FROM stdin;
\.
COPY public.booking (global_id, branch_id) FROM stdin;
01a2c575-dd99-7902-8cde-3ceb26100f38	outbox_7724967538001003688.5.16756_01a2c575-dd99-7902-8cde-3ceb26100f38_01a2c575-dd9f-7fa9-bb07-875e85193b71
\.
COPY public.checkout (saga_id) FROM stdin;
01a2c575-dda8-726e-affc-f569bb01d25c
\.
COPY public.leased (delivery_id, id, payload) FROM stdin;
00000003-0000-8133-ad25-c30c3c194db6	01a2c575-dd70-7c6e-82d6-a1a3e67c1c8b	1
00000003-0000-8133-ad25-c30c3c194db6	01a2c575-dd70-7ca3-9990-7db0b67f0b51	2
\.
COPY public.payment (reference, note) FROM stdin;
café	café
\.
SELECT pg_catalog.setval('outbox.event_position', 32, true);
SELECT pg_catalog.setval('outbox.intervention_id_seq', 1, false);
SELECT pg_catalog.setval('outbox.subscription_id', 7, true);
ALTER TABLE ONLY public.payment
    ADD CONSTRAINT payment_pkey PRIMARY KEY (reference);
CREATE TRIGGER _outbox_capture AFTER INSERT OR DELETE OR UPDATE ON public.payment FOR EACH ROW EXECUTE FUNCTION outbox._capture_change('topic=payments', 'on=insert or update or delete');
CREATE TRIGGER _outbox_capture_truncate BEFORE TRUNCATE ON public.payment FOR EACH STATEMENT EXECUTE FUNCTION outbox._capture_truncate();
ALTER TABLE public.payment ENABLE ALWAYS TRIGGER _outbox_capture_truncate;
CREATE TRIGGER zz_outbox_deduplicate BEFORE INSERT ON public.payment FOR EACH ROW EXECUTE FUNCTION outbox._deduplicate('scope=payments', 'key=reference', 'column=note');
CREATE TRIGGER zz_outbox_deduplicate_arrived AFTER INSERT OR UPDATE ON public.payment FOR EACH ROW WHEN (outbox._row_arrived()) EXECUTE FUNCTION outbox._deduplicate();
CREATE TRIGGER zz_outbox_deduplicate_end AFTER INSERT ON public.payment FOR EACH STATEMENT EXECUTE FUNCTION outbox._deduplicate();
