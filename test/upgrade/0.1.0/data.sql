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
1	1	2026-12-26 09:01:16.384822+00	01a2b195-38e0-7d26-9fef-a5f0fbb5ae96	1973302099	café.orders	{"n": 1}	café	\N	\N	\N	\N	\N	\N
2	1	2026-12-26 09:01:16.38496+00	01a2b195-38e0-7f5c-a077-8c5bebd13b3c	1973302099	café.orders	{"n": 2}	café	\N	\N	\N	\N	\N	\N
3	3	2026-12-26 09:01:16.38565+00	01a2b195-38e1-7a66-ba85-76d29962a9b3	-1383299446	café.orders	{"n": 3}	café3	\N	\N	\N	\N	\N	\N
4	3	2026-12-26 09:01:16.385662+00	01a2b195-38e1-7a97-9608-ff5a908464f0	1875710186	café.orders	{"n": 4}	café4	\N	\N	\N	\N	\N	\N
5	3	2026-12-26 09:01:16.385667+00	01a2b195-38e1-7aac-a4e3-8694a4dd7109	-514759057	café.orders	{"n": 5}	café0	\N	\N	\N	\N	\N	\N
6	3	2026-12-26 09:01:16.385671+00	01a2b195-38e1-7abc-a653-c5af04bc37cf	252472824	café.orders	{"n": 6}	café1	\N	\N	\N	\N	\N	\N
7	3	2026-12-26 09:01:16.385676+00	01a2b195-38e1-7ad0-8259-6797f1739a90	-677177148	café.orders	{"n": 7}	café2	\N	\N	\N	\N	\N	\N
8	3	2026-12-26 09:01:16.38568+00	01a2b195-38e1-7ae1-a06c-fa92477878df	-1383299446	café.orders	{"n": 8}	café3	\N	\N	\N	\N	\N	\N
9	3	2026-12-26 09:01:16.385684+00	01a2b195-38e1-7af1-9ccb-02871a44d4cc	1875710186	café.orders	{"n": 9}	café4	\N	\N	\N	\N	\N	\N
10	3	2026-12-26 09:01:16.385688+00	01a2b195-38e1-7b02-94ce-178bdd71d3a3	-514759057	café.orders	{"n": 10}	café0	\N	\N	\N	\N	\N	\N
11	3	2026-12-26 09:01:16.385692+00	01a2b195-38e1-7b12-8973-f06e2cb43fc5	252472824	café.orders	{"n": 11}	café1	\N	\N	\N	\N	\N	\N
12	3	2026-12-26 09:01:16.385696+00	01a2b195-38e1-7b22-90ed-c70e63d2e35f	-677177148	café.orders	{"n": 12}	café2	\N	\N	\N	\N	\N	\N
13	3	2026-12-26 09:01:16.3857+00	01a2b195-38e1-7b33-900c-6d0b40b6a9a2	-1383299446	café.orders	{"n": 13}	café3	\N	\N	\N	\N	\N	\N
14	3	2026-12-26 09:01:16.385704+00	01a2b195-38e1-7b43-8d93-ef3e5ddacf83	1875710186	café.orders	{"n": 14}	café4	\N	\N	\N	\N	\N	\N
15	3	2026-12-26 09:01:16.385707+00	01a2b195-38e1-7b4f-a34e-215fc1713c66	-514759057	café.orders	{"n": 15}	café0	\N	\N	\N	\N	\N	\N
16	3	2026-12-26 09:01:16.385711+00	01a2b195-38e1-7b60-aa08-3cc40d477606	252472824	café.orders	{"n": 16}	café1	\N	\N	\N	\N	\N	\N
17	3	2026-12-26 09:01:16.385715+00	01a2b195-38e1-7b70-9e52-2e68a1abfcdc	-677177148	café.orders	{"n": 17}	café2	\N	\N	\N	\N	\N	\N
18	3	2026-12-26 09:01:16.385719+00	01a2b195-38e1-7b81-98b5-08418679632a	-1383299446	café.orders	{"n": 18}	café3	\N	\N	\N	\N	\N	\N
19	3	2026-12-26 09:01:16.385723+00	01a2b195-38e1-7b91-ada4-e01a41ee77fa	1875710186	café.orders	{"n": 19}	café4	\N	\N	\N	\N	\N	\N
20	3	2026-12-26 09:01:16.385727+00	01a2b195-38e1-7ba1-91e9-271b9701256b	-514759057	café.orders	{"n": 20}	café0	\N	\N	\N	\N	\N	\N
21	3	2026-12-26 09:01:16.385731+00	01a2b195-38e1-7bb2-b942-f5b81a423f1e	252472824	café.orders	{"n": 21}	café1	\N	\N	\N	\N	\N	\N
22	3	2026-12-26 09:01:16.385735+00	01a2b195-38e1-7bc2-bd0a-ad5ab579bc85	-677177148	café.orders	{"n": 22}	café2	\N	\N	\N	\N	\N	\N
23	23	2026-12-26 09:01:16.386298+00	00000000-0000-0000-0000-000000000001	1973302099	full	\N	café	café	\\x00ff	{"café": "café"}	7	\N	\N
24	24	2026-12-26 09:01:16.386458+00	01a2b195-38e2-7753-87b9-fcfd4c3043b7	24	full	"later"	\N	\N	\N	\N	\N	2500-01-01 00:00:00+00	\N
25	25	2026-12-26 09:01:16.386962+00	01a2b195-38e2-7f64-93a2-e176571ced49	25	leased	1	\N	\N	\N	\N	\N	\N	\N
26	25	2026-12-26 09:01:16.386973+00	01a2b195-38e2-7f91-99e0-464af56665d0	26	leased	2	\N	\N	\N	\N	\N	\N	\N
27	27	2026-12-26 09:01:16.389425+00	01a2b195-38e5-76cc-9283-03d24d5bad19	27	leased	3	\N	\N	\N	\N	\N	\N	\N
28	28	2026-12-26 09:01:16.389964+00	01a2b195-38e5-7f6c-9e81-c790cfc1f357	1973302099	failing	1	café	\N	\N	\N	\N	\N	\N
29	28	2026-12-26 09:01:16.389974+00	01a2b195-38e5-7f95-84b6-80ff66f9af3e	1973302099	failing	2	café	\N	\N	\N	\N	\N	\N
30	30	2026-12-26 09:01:16.394281+00	00000000-0000-0000-0000-000000000002	1973302099	imported	"café"	café	\N	\N	\N	\N	\N	\N
31	31	2026-12-26 09:01:16.39685+00	01a2b195-38ec-7d99-b465-c7193719895b	1973302099	payments	{"new": {"note": "café", "reference": "café"}, "old": null}	café	insert	\N	\N	\N	\N	\N
32	32	2026-12-26 09:01:16.402586+00	01a2b195-38f2-7960-896e-680e4f61eac9	32	stock	{"key": "café", "saga": "café", "step": "café", "input": "café", "phase": "action", "results": {}, "saga_id": "01a2b195-38f2-791a-81a4-61c084cf15f2", "step_id": "01a2b195-38f2-791a-ae0d-480d327c66c5", "reply_to": "outbox.replies.saga", "issued_at": "2026-12-26T09:01:16.402569+00:00", "retriable": false, "command_id": "84e8b88eca1b699aaef71b7d711bfe74"}	\N	action	\N	\N	\N	\N	\N
\.
COPY outbox.event_horizon (singleton, high_water, pending, kept_from, revisit_from, stored_at) FROM stdin;
\.
COPY outbox.event_policy (singleton, keep) FROM stdin;
t	500 years
\.
COPY outbox.global_branch (global_id, branch, branch_id, coordinator, participant, enlisted_by, enlisted_at, params, command_id, vote, xid, due_at, attempts, error, outcome, finished_at, mixed) FROM stdin;
01a2b195-38ee-723d-b111-5d4631d4a5ae	café	outbox_7723535216068397882.5.16615_01a2b195-38ee-723d-b111-5d4631d4a5ae_f2da336a136bbd6e	7723535216068397882.5.16615	seats	shop	2026-12-26 09:01:16.399679+00	"café"	eefec6626501c25c718c166a1aca2626	t	\N	\N	0	\N	\N	\N	f
\.
COPY outbox.global_transaction (id, coordinator, protocol, begun_at, deadline, decision, decided_at) FROM stdin;
01a2b195-38ee-723d-b111-5d4631d4a5ae	7723535216068397882.5.16615	tcc	2026-12-26 09:01:16.39814+00	2519-10-23 09:01:16.39814+00	\N	\N
\.
COPY outbox.horizon (scope, issued_at) FROM stdin;
\.
COPY outbox.idempotency_key (completed_at, issued_at, purge_at, created_at, lease_until, attempt, abandoned, scope, key, digest, result, params) FROM stdin;
2026-12-26 09:01:16.392793+00	\N	\N	\N	\N	\N	\N	café	café	\\x3350c188116c58bddf1f933c49dd746d6a296793c333553ac9e60c2eba1b5986	"café"	\N
\N	\N	\N	2026-12-26 09:01:16.393165+00	2519-10-23 09:01:16.393165+00	\N	\N	café	leased	\\xefb8bfaafac1354be2ed1e5f4d75825007da021674193acb4bd51a445fa7460e	\N	{}
2026-12-26 09:01:16.393535+00	\N	\N	\N	\N	\N	\N	inbox	café	\\x7c36879da88e3bea60ee318ecc0a9f520d75ab23fd7c9c70d5075f283da532f5	\N	\N
2026-12-26 09:01:16.394268+00	\N	\N	\N	\N	\N	\N	outbox.import	00000000-0000-0000-0000-000000000002	\\xb76237a9962b84c92d404fd5c82f251b45caf88f0eb8d00df40c6be82d780c33	\N	\N
2026-12-26 09:01:16.39673+00	\N	\N	\N	\N	\N	\N	payments	café	\\x09eb36d3b683baca8ef36c8824d4fdb3507c00ee041bbd5ac644802b04a57dec	\N	\N
\.
COPY outbox.intervention (id, at, role, action, target, reason, detail) FROM stdin;
\.
COPY outbox.key_sweep (only_row, next_block, next_sweep_at) FROM stdin;
\.
COPY outbox.key_version (revision, version, topic, key) FROM stdin;
1	1	café	café
\.
COPY outbox.lane (subscription, number, revision, high_water, last_active, next_due, next_due_position, lease_until, delivery_id, crowd, pending, held, positions, marks) FROM stdin;
1	0	1	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
1	1	1	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
1	2	1	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
1	3	2	2	2026-12-26 09:01:16.385316+00	\N	\N	\N	\N	\N	\N	\N	\N	\N
2	0	1	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
3	0	3	26	2026-12-26 09:01:16.389262+00	\N	\N	2519-10-23 09:01:16.388449+00	00000003-0000-817e-997d-ef8f434da715	\N	\N	\N	{25,26}	{1,0}
4	0	3	29	2026-12-26 09:01:16.391711+00	\N	\N	\N	00000004-0000-8139-ab67-747275416089	\N	\N	{0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,2,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0}	{28,29}	{2,3}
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
28	4	0	28	infinity	infinity	1973302099	1	0	2026-12-26 09:01:16.391407+00	café	café
29	4	0	29	2026-12-26 09:01:16.391407+00	\N	1973302099	0	0	\N	café	\N
\.
COPY outbox.participant_failure (participant, enlisted_by, since, retry_at, error) FROM stdin;
\.
COPY outbox.participant_stray (participant, gid) FROM stdin;
\.
COPY outbox.retention (scope, keep) FROM stdin;
*	180000 days
\.
COPY outbox.saga (id, name, key, version, input, started_at, state, "position", undoing, awaiting, command_id, cause, refusal, stuck_at, finished_at) FROM stdin;
01a2b195-38f2-791a-81a4-61c084cf15f2	café	café	1	"café"	2026-12-26 09:01:16.402569+00	running	1	f	t	84e8b88eca1b699aaef71b7d711bfe74	\N	\N	\N	\N
\.
COPY outbox.saga_barrier (issued_at, kept_from, step_id, scope, state, result) FROM stdin;
\.
COPY outbox.saga_definition (name, version, "position", step, timeout, attempts, pivot, action_topic, action_function, action_owner, compensation_topic, compensation_function, compensation_owner, search_path, defined_by) FROM stdin;
café	1	1	café	4320000:00:00	5	f	stock	\N	\N	\N	\N	\N	"$user", public	shop
café	1	2	ship	00:00:30	5	f	\N	public.ship	shop	\N	\N	\N	"$user", public	shop
\.
COPY outbox.saga_step (saga_id, "position", id, issued_at, phase_began_at, state, attempts, result, error, refusal) FROM stdin;
01a2b195-38f2-791a-81a4-61c084cf15f2	1	01a2b195-38f2-791a-ae0d-480d327c66c5	2026-12-26 09:01:16.402569+00	2026-12-26 09:01:16.402569+00	running	1	\N	\N	\N
\.
COPY outbox.saga_timer (saga_id, due_at, command_id) FROM stdin;
01a2b195-38f2-791a-81a4-61c084cf15f2	2519-10-23 09:01:16.402569+00	84e8b88eca1b699aaef71b7d711bfe74
\.
COPY outbox.stream (revision, last_version, consumer, stream) FROM stdin;
1	1	inbox	café
\.
COPY outbox.subscription (id, name, topics, lanes, max_attempts, backoff, max_backoff, dead_holds_key, paused, created_at, created_with) FROM stdin;
1	backlog café	{café.ord*}	4	100	00:00:01	01:00:00	t	f	2026-12-26 09:01:16.383986+00	{"lanes": 4, "start": "earliest", "topics": ["café.ord*"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
2	full	{full}	1	100	00:00:01	01:00:00	t	f	2026-12-26 09:01:16.386031+00	{"lanes": 1, "start": "earliest", "topics": ["full"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
3	leased	{leased}	1	100	00:00:01	01:00:00	t	f	2026-12-26 09:01:16.38671+00	{"lanes": 1, "start": "earliest", "topics": ["leased"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
4	failing	{failing}	1	1	00:00:01	01:00:00	t	f	2026-12-26 09:01:16.389688+00	{"lanes": 1, "start": "earliest", "topics": ["failing"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 1}
5	seats	{seats}	1	100	00:00:01	01:00:00	t	f	2026-12-26 09:01:16.397254+00	{"lanes": 1, "start": "earliest", "topics": ["seats"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
6	stock	{stock}	1	100	00:00:01	01:00:00	t	f	2026-12-26 09:01:16.401051+00	{"lanes": 1, "start": "earliest", "topics": ["stock"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
7	outbox.replies.saga	{outbox.replies.saga}	1	2147483647	00:00:01	01:00:00	f	f	2026-12-26 09:01:16.403491+00	{"lanes": 1, "start": "earliest", "topics": ["outbox.replies.saga"], "backoff": 1, "on_dead": "continue", "max_backoff": 3600, "max_attempts": 2147483647}
\.
COPY outbox.tcc_outcome (retained_from, issued_at, scope, branch_id, digest, confirmed) FROM stdin;
\.
COPY outbox.tcc_reservation (reserved_at, issued_at, scope, branch_id, digest) FROM stdin;
2026-12-26 09:01:16.400239+00	\N	seats	outbox_7723535216068397882.5.16615_01a2b195-38ee-723d-b111-5d4631d4a5ae_f2da336a136bbd6e	\\x7c36879da88e3bea60ee318ecc0a9f520d75ab23fd7c9c70d5075f283da532f5
\.
COPY public.booking (global_id, branch_id) FROM stdin;
01a2b195-38ee-723d-b111-5d4631d4a5ae	outbox_7723535216068397882.5.16615_01a2b195-38ee-723d-b111-5d4631d4a5ae_f2da336a136bbd6e
\.
COPY public.checkout (saga_id) FROM stdin;
01a2b195-38f2-791a-81a4-61c084cf15f2
\.
COPY public.leased (delivery_id, id, payload) FROM stdin;
00000003-0000-817e-997d-ef8f434da715	01a2b195-38e2-7f64-93a2-e176571ced49	1
00000003-0000-817e-997d-ef8f434da715	01a2b195-38e2-7f91-99e0-464af56665d0	2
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
