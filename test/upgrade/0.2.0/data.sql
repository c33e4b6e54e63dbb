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
1	1	2026-12-29 17:31:51.93093+00	01a2c2db-c2fa-7ee1-815e-048cf5037735	1973302099	café.orders	{"n": 1}	café	\N	\N	\N	\N	\N	\N
2	1	2026-12-29 17:31:51.931018+00	01a2c2db-c2fb-7049-8c16-da26f26e6ed7	1973302099	café.orders	{"n": 2}	café	\N	\N	\N	\N	\N	\N
3	3	2026-12-29 17:31:51.932316+00	01a2c2db-c2fc-750e-9e40-5c7fc38eca9f	-1383299446	café.orders	{"n": 3}	café3	\N	\N	\N	\N	\N	\N
4	3	2026-12-29 17:31:51.932326+00	01a2c2db-c2fc-7537-8abe-d2eba4d9e61d	1875710186	café.orders	{"n": 4}	café4	\N	\N	\N	\N	\N	\N
5	3	2026-12-29 17:31:51.93233+00	01a2c2db-c2fc-7547-abfc-a44cc8deb0dc	-514759057	café.orders	{"n": 5}	café0	\N	\N	\N	\N	\N	\N
6	3	2026-12-29 17:31:51.932334+00	01a2c2db-c2fc-7558-8312-3e36a9003a25	252472824	café.orders	{"n": 6}	café1	\N	\N	\N	\N	\N	\N
7	3	2026-12-29 17:31:51.932337+00	01a2c2db-c2fc-7564-a055-a5a460d5a0e4	-677177148	café.orders	{"n": 7}	café2	\N	\N	\N	\N	\N	\N
8	3	2026-12-29 17:31:51.932339+00	01a2c2db-c2fc-756c-8c34-d928125e94eb	-1383299446	café.orders	{"n": 8}	café3	\N	\N	\N	\N	\N	\N
9	3	2026-12-29 17:31:51.932342+00	01a2c2db-c2fc-7578-8a6d-7d2bf2070b48	1875710186	café.orders	{"n": 9}	café4	\N	\N	\N	\N	\N	\N
10	3	2026-12-29 17:31:51.932346+00	01a2c2db-c2fc-7589-88af-781a36760e70	-514759057	café.orders	{"n": 10}	café0	\N	\N	\N	\N	\N	\N
11	3	2026-12-29 17:31:51.932349+00	01a2c2db-c2fc-7595-8e1b-7cf4715cd29e	252472824	café.orders	{"n": 11}	café1	\N	\N	\N	\N	\N	\N
12	3	2026-12-29 17:31:51.932352+00	01a2c2db-c2fc-75a1-8fe7-1a1b92c9b615	-677177148	café.orders	{"n": 12}	café2	\N	\N	\N	\N	\N	\N
13	3	2026-12-29 17:31:51.932354+00	01a2c2db-c2fc-75a9-80a5-1665cf9f90ee	-1383299446	café.orders	{"n": 13}	café3	\N	\N	\N	\N	\N	\N
14	3	2026-12-29 17:31:51.932357+00	01a2c2db-c2fc-75b6-847f-fb8573b9b557	1875710186	café.orders	{"n": 14}	café4	\N	\N	\N	\N	\N	\N
15	3	2026-12-29 17:31:51.93236+00	01a2c2db-c2fc-75c2-95a0-7d7e0be4f15d	-514759057	café.orders	{"n": 15}	café0	\N	\N	\N	\N	\N	\N
16	3	2026-12-29 17:31:51.932363+00	01a2c2db-c2fc-75ce-a745-b02adfc902cf	252472824	café.orders	{"n": 16}	café1	\N	\N	\N	\N	\N	\N
17	3	2026-12-29 17:31:51.932366+00	01a2c2db-c2fc-75db-97a3-b0a35f33aba0	-677177148	café.orders	{"n": 17}	café2	\N	\N	\N	\N	\N	\N
18	3	2026-12-29 17:31:51.932369+00	01a2c2db-c2fc-75e7-a21b-c3d8618b315d	-1383299446	café.orders	{"n": 18}	café3	\N	\N	\N	\N	\N	\N
19	3	2026-12-29 17:31:51.932372+00	01a2c2db-c2fc-75f3-9c64-ffc14e78316e	1875710186	café.orders	{"n": 19}	café4	\N	\N	\N	\N	\N	\N
20	3	2026-12-29 17:31:51.932375+00	01a2c2db-c2fc-7600-8ff3-9e7dc9a6ac7f	-514759057	café.orders	{"n": 20}	café0	\N	\N	\N	\N	\N	\N
21	3	2026-12-29 17:31:51.932378+00	01a2c2db-c2fc-760c-8ae6-5e9a98017191	252472824	café.orders	{"n": 21}	café1	\N	\N	\N	\N	\N	\N
22	3	2026-12-29 17:31:51.932381+00	01a2c2db-c2fc-7618-bb21-34ce86d62e90	-677177148	café.orders	{"n": 22}	café2	\N	\N	\N	\N	\N	\N
23	23	2026-12-29 17:31:51.933751+00	00000000-0000-0000-0000-000000000001	1973302099	full	\N	café	café	\\x00ff	{"café": "café"}	7	\N	\N
24	24	2026-12-29 17:31:51.933992+00	01a2c2db-c2fd-7fdf-8371-8d58a5400d0d	24	full	"later"	\N	\N	\N	\N	\N	2500-01-01 00:00:00+00	\N
25	25	2026-12-29 17:31:51.934696+00	01a2c2db-c2fe-7b22-8884-53d705f8c951	25	leased	1	\N	\N	\N	\N	\N	\N	\N
26	25	2026-12-29 17:31:51.934706+00	01a2c2db-c2fe-7b4b-b1f7-92a527cea51d	26	leased	2	\N	\N	\N	\N	\N	\N	\N
27	27	2026-12-29 17:31:51.937525+00	01a2c2db-c301-7866-bbc4-dea777f499cd	27	leased	3	\N	\N	\N	\N	\N	\N	\N
28	28	2026-12-29 17:31:51.938234+00	01a2c2db-c302-73be-9fae-bef79e982b76	1973302099	failing	1	café	\N	\N	\N	\N	\N	\N
29	28	2026-12-29 17:31:51.938245+00	01a2c2db-c302-73eb-8bb2-a48159941507	1973302099	failing	2	café	\N	\N	\N	\N	\N	\N
30	30	2026-12-29 17:31:51.941881+00	00000000-0000-0000-0000-000000000002	1973302099	imported	"café"	café	\N	\N	\N	\N	\N	\N
31	31	2026-12-29 17:31:51.946398+00	01a2c2db-c30a-765e-a229-c42b441e832a	1973302099	payments	{"new": {"note": "café", "reference": "café"}, "old": null}	café	insert	\N	\N	\N	\N	\N
32	32	2026-12-29 17:31:51.953188+00	01a2c2db-c311-7302-80fd-7aa5048441a4	32	stock	{"key": "café", "saga": "café", "step": "café", "input": "café", "phase": "action", "results": {}, "saga_id": "01a2c2db-c311-72b4-aa74-75d4ab007048", "step_id": "01a2c2db-c311-72b4-a492-5b8e97741a62", "reply_to": "outbox.replies.saga", "issued_at": "2026-12-29T17:31:51.953169+00:00", "retriable": false, "command_id": "6b128188185780a826b53f1adecd9802"}	\N	action	\N	\N	\N	\N	\N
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
01a2c2db-c30b-7d8d-bb5b-1829b5182995	café	outbox_7724780050186290361.5.16756_01a2c2db-c30b-7d8d-bb5b-1829b5182995_01a2c2db-c30d-75eb-8958-41c5a1083149	7724780050186290361.5.16756	seats	shop	2026-12-29 17:31:51.94937+00	"café"	35b43bd8bace5fc01c19317fa654c1f7	t	\N	\N	0	\N	\N	\N	f	f	\N	\N
\.
COPY outbox.global_transaction (id, coordinator, protocol, begun_at, deadline, decision, decided_at) FROM stdin;
01a2c2db-c30b-7d8d-bb5b-1829b5182995	7724780050186290361.5.16756	tcc	2026-12-29 17:31:51.947847+00	2519-10-26 17:31:51.947847+00	\N	\N
\.
COPY outbox.horizon (scope, issued_at) FROM stdin;
\.
COPY outbox.idempotency_key (completed_at, issued_at, purge_at, created_at, lease_until, attempt, abandoned, scope, key, digest, result, params) FROM stdin;
2026-12-29 17:31:51.933619+00	\N	\N	\N	\N	\N	\N	outbox.import	00000000-0000-0000-0000-000000000001	\\x63fc7b7a140265a71165fd18637e26b014100ec59c04a155a43d8b7d8d6f6df3	"full"	\N
2026-12-29 17:31:51.940542+00	\N	\N	\N	\N	\N	\N	café	café	\\x3350c188116c58bddf1f933c49dd746d6a296793c333553ac9e60c2eba1b5986	"café"	\N
\N	\N	\N	2026-12-29 17:31:51.940762+00	2519-10-26 17:31:51.940762+00	\N	\N	café	leased	\\xefb8bfaafac1354be2ed1e5f4d75825007da021674193acb4bd51a445fa7460e	\N	{}
2026-12-29 17:31:51.9411+00	\N	\N	\N	\N	\N	\N	inbox	café	\\x7c36879da88e3bea60ee318ecc0a9f520d75ab23fd7c9c70d5075f283da532f5	\N	\N
2026-12-29 17:31:51.941871+00	\N	\N	\N	\N	\N	\N	outbox.import	00000000-0000-0000-0000-000000000002	\\xb76237a9962b84c92d404fd5c82f251b45caf88f0eb8d00df40c6be82d780c33	"imported"	\N
2026-12-29 17:31:51.946276+00	\N	\N	\N	\N	\N	\N	payments	café	\\x09eb36d3b683baca8ef36c8824d4fdb3507c00ee041bbd5ac644802b04a57dec	\N	\N
\.
COPY outbox.intervention (id, at, role, action, target, reason, detail) FROM stdin;
\.
COPY outbox.key_sweep (only_row, next_block, next_sweep_at) FROM stdin;
\.
COPY outbox.key_version (revision, version, topic, key) FROM stdin;
1	1	café	café
\.
COPY outbox.lane (subscription, number, revision, high_water, last_active, next_due, next_due_position, lease_until, delivery_id, crowd, pending, held, positions, marks, stamp, leases, waiting, heads, retry_debt, next_delayed, next_delayed_position, former_through) FROM stdin;
1	0	-9031370974276782882	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	-384002125155985853	\N	\N	\N	\N	\N	\N	\N
1	1	-9031370974276782882	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	-384002125155985853	\N	\N	\N	\N	\N	\N	\N
1	2	-9031370974276782882	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	-384002125155985853	\N	\N	\N	\N	\N	\N	\N
1	3	1	2	2026-12-29 17:31:51.931447+00	\N	\N	\N	\N	\N	\N	\N	\N	\N	-384002125155985853	\N	\N	\N	\N	\N	\N	\N
2	0	-2535237080519915817	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	5070474161039831633	\N	\N	\N	\N	\N	\N	\N
3	0	1	26	2026-12-29 17:31:51.936286+00	\N	\N	\N	\N	\N	\N	\N	\N	\N	-3355438025753701003	{52308978321416}	\N	\N	\N	\N	\N	\N
4	0	2	29	2026-12-29 17:31:51.939124+00	\N	\N	\N	\N	\N	\N	{0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,2,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0}	\N	\N	-226024561973935469	{138008296927000}	\N	\N	\N	\N	\N	\N
5	0	-4267082477048653379	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	8534164954097306757	\N	\N	\N	\N	\N	\N	\N
6	0	-3459069406877332595	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	6918138813754665189	\N	\N	\N	\N	\N	\N	\N
7	0	-8585760683466554825	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	-1275222706776441967	\N	\N	\N	\N	\N	\N	\N
\.
COPY outbox.lease (delivery_id, lease_until, subscription, batch_limit, rows_hidden, events) FROM stdin;
00000003-0000-812f-9322-1248080c7dce	2519-10-26 17:31:51.936136+00	3	0	f	\\x323200020200
00000004-0000-817d-848f-83af18dfd889	2026-12-29 17:32:21.93912+00	4	0	f	\\x38a6cdf1d90e00020000
\.
COPY outbox.lease_progress (delivery_id, part, revision, states) FROM stdin;
00000003-0000-812f-9322-1248080c7dce	0	1	\\x01
00000004-0000-817d-848f-83af18dfd889	0	1	\\x0e
\.
COPY outbox.lost_lease (delivery_id, lost_at) FROM stdin;
\.
COPY outbox.maintenance_failure (step, since, sqlstate, message) FROM stdin;
\.
COPY outbox.maintenance_heartbeat (only_row, at, in_use) FROM stdin;
\.
COPY outbox.parked ("position", subscription, lane, turn, not_before, due_at, key_hash, attempts, crowd, failed_at, held_key, error, first_failed_at, run) FROM stdin;
29	4	0	29	2026-12-29 17:31:51.939692+00	\N	1973302099	0	0	\N	café	\N	\N	\N
28	4	0	28	infinity	infinity	1973302099	1	0	2026-12-29 17:31:51.939692+00	café	café	2026-12-29 17:31:51.939692+00	\N
\.
COPY outbox.participant_failure (participant, enlisted_by, since, retry_at, error, error_code) FROM stdin;
\.
COPY outbox.participant_stray (participant, gid) FROM stdin;
\.
COPY outbox.retention (scope, keep) FROM stdin;
*	180000 days
\.
COPY outbox.saga (id, name, key, version, input, started_at, state, "position", undoing, awaiting, command_id, cause, refusal, stuck_at, finished_at, history_length, erased_at) FROM stdin;
01a2c2db-c311-72b4-aa74-75d4ab007048	café	café	1	"café"	2026-12-29 17:31:51.953169+00	running	1	f	f	\N	\N	\N	\N	\N	2	\N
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
01a2c2db-c311-72b4-aa74-75d4ab007048	2026-12-29 17:31:51.953169+00	1	started	\N	\N	\N	\N	\N	\N
01a2c2db-c311-72b4-aa74-75d4ab007048	2026-12-29 17:31:51.95317+00	2	sent	1	f	1	6b128188185780a826b53f1adecd9802	\N	\N
\.
COPY outbox.saga_step (saga_id, "position", id, issued_at, phase_began_at, state, attempts, result, error, refusal, command_id, in_flight, stuck, lock_wait, signal_ok, signal_result) FROM stdin;
01a2c2db-c311-72b4-aa74-75d4ab007048	1	01a2c2db-c311-72b4-a492-5b8e97741a62	2026-12-29 17:31:51.953169+00	2026-12-29 17:31:51.953169+00	running	1	\N	\N	\N	6b128188185780a826b53f1adecd9802	t	\N	\N	\N	\N
\.
COPY outbox.saga_timer (saga_id, due_at, command_id, "position", is_call) FROM stdin;
01a2c2db-c311-72b4-aa74-75d4ab007048	2519-10-26 17:31:51.953169+00	6b128188185780a826b53f1adecd9802	1	f
\.
COPY outbox.stream (revision, last_version, consumer, stream) FROM stdin;
1	1	inbox	café
\.
COPY outbox.subscription (id, name, topics, lanes, max_attempts, backoff, max_backoff, dead_holds_key, paused, created_at, created_with, max_leases, rewinds, stamp, never_read_through) FROM stdin;
1	backlog café	{café.ord*}	4	100	00:00:01	01:00:00	t	f	2026-12-29 17:31:51.93005+00	{"lanes": 4, "start": "earliest", "topics": ["café.ord*"], "backoff": 1, "on_dead": "hold", "max_leases": null, "max_backoff": 3600, "max_attempts": 100}	0	0	-384002125155985853	0
2	full	{full}	1	100	00:00:01	01:00:00	t	f	2026-12-29 17:31:51.93286+00	{"lanes": 1, "start": "earliest", "topics": ["full"], "backoff": 1, "on_dead": "hold", "max_leases": null, "max_backoff": 3600, "max_attempts": 100}	0	0	5070474161039831633	0
3	leased	{leased}	1	100	00:00:01	01:00:00	t	f	2026-12-29 17:31:51.934446+00	{"lanes": 1, "start": "earliest", "topics": ["leased"], "backoff": 1, "on_dead": "hold", "max_leases": 1, "max_backoff": 3600, "max_attempts": 100}	1	0	-3355438025753701003	0
4	failing	{failing}	1	1	00:00:01	01:00:00	t	f	2026-12-29 17:31:51.937931+00	{"lanes": 1, "start": "earliest", "topics": ["failing"], "backoff": 1, "on_dead": "hold", "max_leases": null, "max_backoff": 3600, "max_attempts": 1}	0	0	-226024561973935469	0
5	seats	{seats}	1	100	00:00:01	01:00:00	t	f	2026-12-29 17:31:51.946959+00	{"lanes": 1, "start": "earliest", "topics": ["seats"], "backoff": 1, "on_dead": "hold", "max_leases": null, "max_backoff": 3600, "max_attempts": 100}	0	0	8534164954097306757	0
6	stock	{stock}	1	100	00:00:01	01:00:00	t	f	2026-12-29 17:31:51.950922+00	{"lanes": 1, "start": "earliest", "topics": ["stock"], "backoff": 1, "on_dead": "hold", "max_leases": null, "max_backoff": 3600, "max_attempts": 100}	0	0	6918138813754665189	0
7	outbox.replies.saga	{outbox.replies.saga}	1	2147483647	00:00:01	01:00:00	f	f	2026-12-29 17:31:51.955794+00	{"lanes": 1, "start": "earliest", "topics": ["outbox.replies.saga"], "backoff": 1, "on_dead": "continue", "max_leases": null, "max_backoff": 3600, "max_attempts": 2147483647}	0	0	-1275222706776441967	0
\.
COPY outbox.tcc_outcome (retained_from, issued_at, scope, branch_id, digest, confirmed) FROM stdin;
\.
COPY outbox.tcc_reservation (reserved_at, issued_at, scope, branch_id, digest) FROM stdin;
2026-12-29 17:31:51.949947+00	2026-12-29 17:31:51.94937+00	seats	outbox_7724780050186290361.5.16756_01a2c2db-c30b-7d8d-bb5b-1829b5182995_01a2c2db-c30d-75eb-8958-41c5a1083149	\\x7c36879da88e3bea60ee318ecc0a9f520d75ab23fd7c9c70d5075f283da532f5
\.
COPY outbox.testing_mark (only_row) FROM stdin;
\.
COPY outbox.topic_horizon (topic, stored_at) FROM stdin;
\.
COPY outbox.topic_retention (topics, keep) FROM stdin;
\.
COPY public.booking (global_id, branch_id) FROM stdin;
01a2c2db-c30b-7d8d-bb5b-1829b5182995	outbox_7724780050186290361.5.16756_01a2c2db-c30b-7d8d-bb5b-1829b5182995_01a2c2db-c30d-75eb-8958-41c5a1083149
\.
COPY public.checkout (saga_id) FROM stdin;
01a2c2db-c311-72b4-aa74-75d4ab007048
\.
COPY public.leased (delivery_id, id, payload) FROM stdin;
00000003-0000-812f-9322-1248080c7dce	01a2c2db-c2fe-7b22-8884-53d705f8c951	1
00000003-0000-812f-9322-1248080c7dce	01a2c2db-c2fe-7b4b-b1f7-92a527cea51d	2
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
