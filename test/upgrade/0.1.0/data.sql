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
COPY outbox.event ("position", leader, stored_at, id, key_hash, topic, payload, key, type, payload_bytes, headers, version, deliver_at, published_at) FROM stdin;
1	1	2026-12-26 08:10:50.896305+00	01a2b167-0e90-74e1-a495-03d7dc003c4f	1973302099	café.orders	{"n": 1}	café	\N	\N	\N	\N	\N	\N
2	1	2026-12-26 08:10:50.896378+00	01a2b167-0e90-760c-967f-28ef4bb2b26f	1973302099	café.orders	{"n": 2}	café	\N	\N	\N	\N	\N	\N
3	3	2026-12-26 08:10:50.896746+00	01a2b167-0e90-7bef-8626-63a512c6788a	-1383299446	café.orders	{"n": 3}	café3	\N	\N	\N	\N	\N	\N
4	3	2026-12-26 08:10:50.896751+00	01a2b167-0e90-7c04-ae23-b90c60c48ad5	1875710186	café.orders	{"n": 4}	café4	\N	\N	\N	\N	\N	\N
5	3	2026-12-26 08:10:50.896754+00	01a2b167-0e90-7c10-9fc0-46d0542e9b2f	-514759057	café.orders	{"n": 5}	café0	\N	\N	\N	\N	\N	\N
6	3	2026-12-26 08:10:50.896756+00	01a2b167-0e90-7c18-b73a-fb528816d666	252472824	café.orders	{"n": 6}	café1	\N	\N	\N	\N	\N	\N
7	3	2026-12-26 08:10:50.896758+00	01a2b167-0e90-7c20-81ee-426cc40f26b1	-677177148	café.orders	{"n": 7}	café2	\N	\N	\N	\N	\N	\N
8	3	2026-12-26 08:10:50.89676+00	01a2b167-0e90-7c28-982c-c004bd6a0137	-1383299446	café.orders	{"n": 8}	café3	\N	\N	\N	\N	\N	\N
9	3	2026-12-26 08:10:50.896762+00	01a2b167-0e90-7c31-89eb-e60804437bdf	1875710186	café.orders	{"n": 9}	café4	\N	\N	\N	\N	\N	\N
10	3	2026-12-26 08:10:50.896764+00	01a2b167-0e90-7c39-b97a-8e88d793697b	-514759057	café.orders	{"n": 10}	café0	\N	\N	\N	\N	\N	\N
11	3	2026-12-26 08:10:50.896766+00	01a2b167-0e90-7c41-963b-c916b37c6768	252472824	café.orders	{"n": 11}	café1	\N	\N	\N	\N	\N	\N
12	3	2026-12-26 08:10:50.896768+00	01a2b167-0e90-7c49-8439-1b8218d88bbe	-677177148	café.orders	{"n": 12}	café2	\N	\N	\N	\N	\N	\N
13	3	2026-12-26 08:10:50.89677+00	01a2b167-0e90-7c51-b12d-2a2f42170684	-1383299446	café.orders	{"n": 13}	café3	\N	\N	\N	\N	\N	\N
14	3	2026-12-26 08:10:50.896772+00	01a2b167-0e90-7c5a-8725-0d84f8c40b01	1875710186	café.orders	{"n": 14}	café4	\N	\N	\N	\N	\N	\N
15	3	2026-12-26 08:10:50.896774+00	01a2b167-0e90-7c62-b83e-cf6ae12deb62	-514759057	café.orders	{"n": 15}	café0	\N	\N	\N	\N	\N	\N
16	3	2026-12-26 08:10:50.896776+00	01a2b167-0e90-7c6a-937e-66a9a8aca499	252472824	café.orders	{"n": 16}	café1	\N	\N	\N	\N	\N	\N
17	3	2026-12-26 08:10:50.896778+00	01a2b167-0e90-7c72-8ef0-938242b0fa58	-677177148	café.orders	{"n": 17}	café2	\N	\N	\N	\N	\N	\N
18	3	2026-12-26 08:10:50.89678+00	01a2b167-0e90-7c7a-89fa-ff0c1e1ddff5	-1383299446	café.orders	{"n": 18}	café3	\N	\N	\N	\N	\N	\N
19	3	2026-12-26 08:10:50.896782+00	01a2b167-0e90-7c83-b405-607148d9abb9	1875710186	café.orders	{"n": 19}	café4	\N	\N	\N	\N	\N	\N
20	3	2026-12-26 08:10:50.896784+00	01a2b167-0e90-7c8b-8f9d-f44fa6b16583	-514759057	café.orders	{"n": 20}	café0	\N	\N	\N	\N	\N	\N
21	3	2026-12-26 08:10:50.896786+00	01a2b167-0e90-7c93-ba8c-530de5648829	252472824	café.orders	{"n": 21}	café1	\N	\N	\N	\N	\N	\N
22	3	2026-12-26 08:10:50.896788+00	01a2b167-0e90-7c9b-aa66-fc871a2253d2	-677177148	café.orders	{"n": 22}	café2	\N	\N	\N	\N	\N	\N
23	23	2026-12-26 08:10:50.897063+00	00000000-0000-0000-0000-000000000001	1973302099	full	\N	café	café	\\x00ff	{"café": "café"}	7	\N	\N
24	24	2026-12-26 08:10:50.897124+00	01a2b167-0e91-71fb-a2b7-510520d33383	24	full	"later"	\N	\N	\N	\N	\N	2500-01-01 00:00:00+00	\N
25	25	2026-12-26 08:10:50.897334+00	01a2b167-0e91-7558-a117-f352aebdc1e4	25	leased	1	\N	\N	\N	\N	\N	\N	\N
26	25	2026-12-26 08:10:50.897339+00	01a2b167-0e91-756c-a41a-aa748a553fe3	26	leased	2	\N	\N	\N	\N	\N	\N	\N
27	27	2026-12-26 08:10:50.898715+00	01a2b167-0e92-7b70-985b-88e2369654ac	27	leased	3	\N	\N	\N	\N	\N	\N	\N
28	28	2026-12-26 08:10:50.899008+00	01a2b167-0e93-7020-919f-22beb0347a03	1973302099	failing	1	café	\N	\N	\N	\N	\N	\N
29	28	2026-12-26 08:10:50.899013+00	01a2b167-0e93-7035-8701-4a465b7979d4	1973302099	failing	2	café	\N	\N	\N	\N	\N	\N
30	30	2026-12-26 08:10:50.901331+00	00000000-0000-0000-0000-000000000002	1973302099	imported	"café"	café	\N	\N	\N	\N	\N	\N
31	31	2026-12-26 08:10:50.902785+00	01a2b167-0e96-7c8f-a17a-beef22cbd7b2	1973302099	payments	{"new": {"note": "café", "reference": "café"}, "old": null}	café	insert	\N	\N	\N	\N	\N
32	32	2026-12-26 08:10:50.906171+00	01a2b167-0e9a-72bc-ad95-1147d8ef8bd0	32	stock	{"key": "café", "saga": "café", "step": "café", "input": "café", "phase": "action", "results": {}, "saga_id": "01a2b167-0e9a-728f-b2c0-7851daefd0e4", "step_id": "01a2b167-0e9a-728f-be85-d7344755a826", "reply_to": "outbox.replies.saga", "issued_at": "2026-12-26T08:10:50.90616+00:00", "retriable": false, "command_id": "98c6cf8d1a151377c6f65eb5c04c565e"}	\N	action	\N	\N	\N	\N	\N
\.
COPY outbox.event_horizon (singleton, high_water, pending, kept_from, revisit_from, stored_at) FROM stdin;
\.
COPY outbox.event_policy (singleton, keep) FROM stdin;
t	500 years
\.
COPY outbox.global_branch (global_id, branch, branch_id, coordinator, participant, enlisted_by, enlisted_at, params, command_id, vote, xid, due_at, attempts, error, outcome, finished_at, mixed) FROM stdin;
01a2b167-0e97-7964-b235-d99e3dc7e1e9	café	outbox_7723522221941961476.5.16613_01a2b167-0e97-7964-b235-d99e3dc7e1e9_f414cfd7b97dbc67	7723522221941961476.5.16613	seats	shop	2026-12-26 08:10:50.904482+00	"café"	2079bf8c078f1b16a6a38f999b198000	t	\N	\N	0	\N	\N	\N	f
\.
COPY outbox.global_transaction (id, coordinator, protocol, begun_at, deadline, decision, decided_at) FROM stdin;
01a2b167-0e97-7964-b235-d99e3dc7e1e9	7723522221941961476.5.16613	tcc	2026-12-26 08:10:50.903587+00	2519-10-23 08:10:50.903587+00	\N	\N
\.
COPY outbox.horizon (scope, issued_at) FROM stdin;
\.
COPY outbox.idempotency_key (completed_at, issued_at, purge_at, created_at, lease_until, attempt, abandoned, scope, key, digest, result, params) FROM stdin;
2026-12-26 08:10:50.900569+00	\N	\N	\N	\N	\N	\N	café	café	\\x3350c188116c58bddf1f933c49dd746d6a296793c333553ac9e60c2eba1b5986	"café"	\N
\N	\N	\N	2026-12-26 08:10:50.900716+00	2519-10-23 08:10:50.900716+00	\N	\N	café	leased	\\xefb8bfaafac1354be2ed1e5f4d75825007da021674193acb4bd51a445fa7460e	\N	{}
2026-12-26 08:10:50.900825+00	\N	\N	\N	\N	\N	\N	inbox	café	\\x7c36879da88e3bea60ee318ecc0a9f520d75ab23fd7c9c70d5075f283da532f5	\N	\N
2026-12-26 08:10:50.901323+00	\N	\N	\N	\N	\N	\N	outbox.import	00000000-0000-0000-0000-000000000002	\\xb76237a9962b84c92d404fd5c82f251b45caf88f0eb8d00df40c6be82d780c33	\N	\N
2026-12-26 08:10:50.902706+00	\N	\N	\N	\N	\N	\N	payments	café	\\x09eb36d3b683baca8ef36c8824d4fdb3507c00ee041bbd5ac644802b04a57dec	\N	\N
\.
COPY outbox.intervention (id, at, role, action, target, reason, detail) FROM stdin;
\.
COPY outbox.key_sweep (only_row, next_block, next_sweep_at) FROM stdin;
\.
COPY outbox.key_version (topic, key, version) FROM stdin;
café	café	1
\.
COPY outbox.lane (subscription, number, revision, high_water, last_active, next_due, next_due_position, lease_until, delivery_id, crowd, pending, held, positions, marks) FROM stdin;
1	0	1	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
1	1	1	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
1	2	1	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
1	3	2	2	2026-12-26 08:10:50.896567+00	\N	\N	\N	\N	\N	\N	\N	\N	\N
2	0	1	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
3	0	3	26	2026-12-26 08:10:50.898627+00	\N	\N	2519-10-23 08:10:50.898187+00	00000003-0000-811f-8dd7-7ae0106f2c4b	\N	\N	\N	{25,26}	{1,0}
4	0	3	29	2026-12-26 08:10:50.900003+00	\N	\N	\N	00000004-0000-81e1-a7ba-48842ca5ae45	\N	\N	{0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,2,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0}	{28,29}	{2,3}
5	0	1	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
6	0	1	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
7	0	1	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
\.
COPY outbox.lost_lease (delivery_id, lost_at) FROM stdin;
\.
COPY outbox.maintenance_failure (step, since, sqlstate, message) FROM stdin;
\.
COPY outbox.maintenance_heartbeat (only_row, at) FROM stdin;
\.
COPY outbox.parked ("position", subscription, lane, turn, not_before, due_at, key_hash, attempts, crowd, failed_at, held_key, error) FROM stdin;
28	4	0	28	infinity	infinity	1973302099	1	0	2026-12-26 08:10:50.899811+00	café	café
29	4	0	29	2026-12-26 08:10:50.899811+00	\N	1973302099	0	0	\N	café	\N
\.
COPY outbox.participant_failure (participant, enlisted_by, since, retry_at, error) FROM stdin;
\.
COPY outbox.participant_stray (participant, gid) FROM stdin;
\.
COPY outbox.retention (scope, keep) FROM stdin;
*	180000 days
\.
COPY outbox.saga (id, name, key, version, input, started_at, state, "position", undoing, awaiting, command_id, cause, refusal, stuck_at, finished_at) FROM stdin;
01a2b167-0e9a-728f-b2c0-7851daefd0e4	café	café	1	"café"	2026-12-26 08:10:50.90616+00	running	1	f	t	98c6cf8d1a151377c6f65eb5c04c565e	\N	\N	\N	\N
\.
COPY outbox.saga_barrier (issued_at, kept_from, step_id, scope, state, result) FROM stdin;
\.
COPY outbox.saga_definition (name, version, "position", step, timeout, attempts, pivot, action_topic, action_function, action_owner, compensation_topic, compensation_function, compensation_owner, search_path, defined_by) FROM stdin;
café	1	1	café	4320000:00:00	5	f	stock	\N	\N	\N	\N	\N	"$user", public	shop
café	1	2	ship	00:00:30	5	f	\N	public.ship	shop	\N	\N	\N	"$user", public	shop
\.
COPY outbox.saga_step (saga_id, "position", id, issued_at, phase_began_at, state, attempts, result, error, refusal) FROM stdin;
01a2b167-0e9a-728f-b2c0-7851daefd0e4	1	01a2b167-0e9a-728f-be85-d7344755a826	2026-12-26 08:10:50.90616+00	2026-12-26 08:10:50.90616+00	running	1	\N	\N	\N
\.
COPY outbox.saga_timer (saga_id, due_at, command_id) FROM stdin;
01a2b167-0e9a-728f-b2c0-7851daefd0e4	2519-10-23 08:10:50.90616+00	98c6cf8d1a151377c6f65eb5c04c565e
\.
COPY outbox.stream (revision, last_version, consumer, stream) FROM stdin;
1	1	inbox	café
\.
COPY outbox.subscription (id, name, topics, lanes, max_attempts, backoff, max_backoff, dead_holds_key, paused, created_at, created_with) FROM stdin;
1	backlog café	{café.ord*}	4	100	00:00:01	01:00:00	t	f	2026-12-26 08:10:50.895808+00	{"lanes": 4, "start": "earliest", "topics": ["café.ord*"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
2	full	{full}	1	100	00:00:01	01:00:00	t	f	2026-12-26 08:10:50.896932+00	{"lanes": 1, "start": "earliest", "topics": ["full"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
3	leased	{leased}	1	100	00:00:01	01:00:00	t	f	2026-12-26 08:10:50.897217+00	{"lanes": 1, "start": "earliest", "topics": ["leased"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
4	failing	{failing}	1	1	00:00:01	01:00:00	t	f	2026-12-26 08:10:50.898873+00	{"lanes": 1, "start": "earliest", "topics": ["failing"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 1}
5	seats	{seats}	1	100	00:00:01	01:00:00	t	f	2026-12-26 08:10:50.902983+00	{"lanes": 1, "start": "earliest", "topics": ["seats"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
6	stock	{stock}	1	100	00:00:01	01:00:00	t	f	2026-12-26 08:10:50.905209+00	{"lanes": 1, "start": "earliest", "topics": ["stock"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
7	outbox.replies.saga	{outbox.replies.saga}	1	2147483647	00:00:01	01:00:00	f	f	2026-12-26 08:10:50.906674+00	{"lanes": 1, "start": "earliest", "topics": ["outbox.replies.saga"], "backoff": 1, "on_dead": "continue", "max_backoff": 3600, "max_attempts": 2147483647}
\.
COPY outbox.tcc_outcome (retained_from, issued_at, scope, branch_id, digest, confirmed) FROM stdin;
\.
COPY outbox.tcc_reservation (reserved_at, issued_at, scope, branch_id, digest) FROM stdin;
2026-12-26 08:10:50.904794+00	\N	seats	outbox_7723522221941961476.5.16613_01a2b167-0e97-7964-b235-d99e3dc7e1e9_f414cfd7b97dbc67	\\x7c36879da88e3bea60ee318ecc0a9f520d75ab23fd7c9c70d5075f283da532f5
\.
COPY public.booking (global_id, branch_id) FROM stdin;
01a2b167-0e97-7964-b235-d99e3dc7e1e9	outbox_7723522221941961476.5.16613_01a2b167-0e97-7964-b235-d99e3dc7e1e9_f414cfd7b97dbc67
\.
COPY public.checkout (saga_id) FROM stdin;
01a2b167-0e9a-728f-b2c0-7851daefd0e4
\.
COPY public.leased (delivery_id, id, payload) FROM stdin;
00000003-0000-811f-8dd7-7ae0106f2c4b	01a2b167-0e91-7558-a117-f352aebdc1e4	1
00000003-0000-811f-8dd7-7ae0106f2c4b	01a2b167-0e91-756c-a41a-aa748a553fe3	2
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
CREATE TRIGGER zz_outbox_deduplicate BEFORE INSERT ON public.payment FOR EACH ROW EXECUTE FUNCTION outbox._deduplicate('scope=payments', 'key=reference', 'column=note');
CREATE TRIGGER zz_outbox_deduplicate_arrived AFTER INSERT ON public.payment FOR EACH ROW WHEN (outbox._row_arrived()) EXECUTE FUNCTION outbox._deduplicate();
CREATE TRIGGER zz_outbox_deduplicate_end AFTER INSERT ON public.payment FOR EACH STATEMENT EXECUTE FUNCTION outbox._deduplicate();
