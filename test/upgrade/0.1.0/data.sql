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
1	1	2026-12-26 08:01:50.307573+00	01a2b15e-cee3-792b-9ff8-519df78abd3e	1973302099	café.orders	{"n": 1}	café	\N	\N	\N	\N	\N	\N
2	1	2026-12-26 08:01:50.307693+00	01a2b15e-cee3-7b16-af6f-258f06267eda	1973302099	café.orders	{"n": 2}	café	\N	\N	\N	\N	\N	\N
3	3	2026-12-26 08:01:50.30827+00	01a2b15e-cee4-7451-ae31-933ea9c49a09	-1383299446	café.orders	{"n": 3}	café3	\N	\N	\N	\N	\N	\N
4	3	2026-12-26 08:01:50.308277+00	01a2b15e-cee4-746e-848e-a1513fa38ed3	1875710186	café.orders	{"n": 4}	café4	\N	\N	\N	\N	\N	\N
5	3	2026-12-26 08:01:50.30828+00	01a2b15e-cee4-747a-9e24-c626959c9c58	-514759057	café.orders	{"n": 5}	café0	\N	\N	\N	\N	\N	\N
6	3	2026-12-26 08:01:50.308282+00	01a2b15e-cee4-7483-aa87-944d4b397fc8	252472824	café.orders	{"n": 6}	café1	\N	\N	\N	\N	\N	\N
7	3	2026-12-26 08:01:50.308284+00	01a2b15e-cee4-748b-91db-f893963d8c1f	-677177148	café.orders	{"n": 7}	café2	\N	\N	\N	\N	\N	\N
8	3	2026-12-26 08:01:50.308287+00	01a2b15e-cee4-7497-a17e-052031c99318	-1383299446	café.orders	{"n": 8}	café3	\N	\N	\N	\N	\N	\N
9	3	2026-12-26 08:01:50.308289+00	01a2b15e-cee4-749f-b0fb-d1df9c75a84c	1875710186	café.orders	{"n": 9}	café4	\N	\N	\N	\N	\N	\N
10	3	2026-12-26 08:01:50.308291+00	01a2b15e-cee4-74a7-bf38-5bd410918922	-514759057	café.orders	{"n": 10}	café0	\N	\N	\N	\N	\N	\N
11	3	2026-12-26 08:01:50.308293+00	01a2b15e-cee4-74b0-a2b0-fd2d1568b97d	252472824	café.orders	{"n": 11}	café1	\N	\N	\N	\N	\N	\N
12	3	2026-12-26 08:01:50.308295+00	01a2b15e-cee4-74b8-8078-03f32f47148d	-677177148	café.orders	{"n": 12}	café2	\N	\N	\N	\N	\N	\N
13	3	2026-12-26 08:01:50.308298+00	01a2b15e-cee4-74c4-8f75-495fcaad2675	-1383299446	café.orders	{"n": 13}	café3	\N	\N	\N	\N	\N	\N
14	3	2026-12-26 08:01:50.3083+00	01a2b15e-cee4-74cc-b62c-1775de15cd33	1875710186	café.orders	{"n": 14}	café4	\N	\N	\N	\N	\N	\N
15	3	2026-12-26 08:01:50.308302+00	01a2b15e-cee4-74d4-aad4-214c92c7c1d5	-514759057	café.orders	{"n": 15}	café0	\N	\N	\N	\N	\N	\N
16	3	2026-12-26 08:01:50.308304+00	01a2b15e-cee4-74dd-918e-946b5ff34ef9	252472824	café.orders	{"n": 16}	café1	\N	\N	\N	\N	\N	\N
17	3	2026-12-26 08:01:50.308306+00	01a2b15e-cee4-74e5-be89-78060d3cbe1a	-677177148	café.orders	{"n": 17}	café2	\N	\N	\N	\N	\N	\N
18	3	2026-12-26 08:01:50.308308+00	01a2b15e-cee4-74ed-b45a-f64782034f91	-1383299446	café.orders	{"n": 18}	café3	\N	\N	\N	\N	\N	\N
19	3	2026-12-26 08:01:50.30831+00	01a2b15e-cee4-74f5-9b69-9d71a88eee0f	1875710186	café.orders	{"n": 19}	café4	\N	\N	\N	\N	\N	\N
20	3	2026-12-26 08:01:50.308312+00	01a2b15e-cee4-74fd-9117-5cb3ed39a8cb	-514759057	café.orders	{"n": 20}	café0	\N	\N	\N	\N	\N	\N
21	3	2026-12-26 08:01:50.308314+00	01a2b15e-cee4-7506-8c09-c9e9247f3dca	252472824	café.orders	{"n": 21}	café1	\N	\N	\N	\N	\N	\N
22	3	2026-12-26 08:01:50.308316+00	01a2b15e-cee4-750e-b7b3-7e2d7f350324	-677177148	café.orders	{"n": 22}	café2	\N	\N	\N	\N	\N	\N
23	23	2026-12-26 08:01:50.308871+00	00000000-0000-0000-0000-000000000001	1973302099	full	\N	café	café	\\x00ff	{"café": "café"}	7	\N	\N
24	24	2026-12-26 08:01:50.30902+00	01a2b15e-cee5-7051-aa55-b067a4b9dd0b	24	full	"later"	\N	\N	\N	\N	\N	2500-01-01 00:00:00+00	\N
25	25	2026-12-26 08:01:50.309406+00	01a2b15e-cee5-767e-90c9-84511fc1b0da	25	leased	1	\N	\N	\N	\N	\N	\N	\N
26	25	2026-12-26 08:01:50.309412+00	01a2b15e-cee5-7697-9afe-ac7b6bb0ebaf	26	leased	2	\N	\N	\N	\N	\N	\N	\N
27	27	2026-12-26 08:01:50.311209+00	01a2b15e-cee7-7358-a183-17604687a945	27	leased	3	\N	\N	\N	\N	\N	\N	\N
28	28	2026-12-26 08:01:50.311688+00	01a2b15e-cee7-7b02-b8f7-20887ad17443	1973302099	failing	1	café	\N	\N	\N	\N	\N	\N
29	28	2026-12-26 08:01:50.311695+00	01a2b15e-cee7-7b1e-83b9-229781c7c290	1973302099	failing	2	café	\N	\N	\N	\N	\N	\N
30	30	2026-12-26 08:01:50.314618+00	00000000-0000-0000-0000-000000000002	1973302099	imported	"café"	café	\N	\N	\N	\N	\N	\N
31	31	2026-12-26 08:01:50.316513+00	01a2b15e-ceec-7835-9798-2c674ad3c32d	1973302099	payments	{"new": {"note": "café", "reference": "café"}, "old": null}	café	insert	\N	\N	\N	\N	\N
32	32	2026-12-26 08:01:50.321138+00	01a2b15e-cef1-7235-b52b-38f018ccf807	32	stock	{"key": "café", "saga": "café", "step": "café", "input": "café", "phase": "action", "results": {}, "saga_id": "01a2b15e-cef1-71f3-8f4b-f8eb6777a2b0", "step_id": "01a2b15e-cef1-71f3-ad72-ca361a22f353", "reply_to": "outbox.replies.saga", "issued_at": "2026-12-26T08:01:50.321122+00:00", "retriable": false, "command_id": "4c3c882f99b7a39883d4c59e52401d1b"}	\N	action	\N	\N	\N	\N	\N
\.
COPY outbox.event_horizon (singleton, high_water, pending, kept_from, revisit_from, stored_at) FROM stdin;
\.
COPY outbox.event_policy (singleton, keep) FROM stdin;
t	500 years
\.
COPY outbox.global_branch (global_id, branch, branch_id, coordinator, participant, enlisted_by, enlisted_at, params, command_id, vote, xid, due_at, attempts, error, outcome, finished_at, mixed) FROM stdin;
01a2b15e-ceed-7d58-8842-0f7ea6e134a4	café	outbox_7723519897154839759.5.16612_01a2b15e-ceed-7d58-8842-0f7ea6e134a4_025efc273b4854a8	7723519897154839759.5.16612	seats	shop	2026-12-26 08:01:50.31886+00	"café"	d218820bc8ee510faaf294eb4081fc39	t	\N	\N	0	\N	\N	\N	f
\.
COPY outbox.global_transaction (id, coordinator, protocol, begun_at, deadline, decision, decided_at) FROM stdin;
01a2b15e-ceed-7d58-8842-0f7ea6e134a4	7723519897154839759.5.16612	tcc	2026-12-26 08:01:50.317834+00	2519-10-23 08:01:50.317834+00	\N	\N
\.
COPY outbox.horizon (scope, issued_at) FROM stdin;
\.
COPY outbox.idempotency_key (completed_at, issued_at, purge_at, created_at, lease_until, attempt, abandoned, scope, key, digest, result, params) FROM stdin;
2026-12-26 08:01:50.313545+00	\N	\N	\N	\N	\N	\N	café	café	\\x3350c188116c58bddf1f933c49dd746d6a296793c333553ac9e60c2eba1b5986	"café"	\N
\N	\N	\N	2026-12-26 08:01:50.313764+00	2519-10-23 08:01:50.313764+00	\N	\N	café	leased	\\xefb8bfaafac1354be2ed1e5f4d75825007da021674193acb4bd51a445fa7460e	\N	{}
2026-12-26 08:01:50.313935+00	\N	\N	\N	\N	\N	\N	inbox	café	\\x7c36879da88e3bea60ee318ecc0a9f520d75ab23fd7c9c70d5075f283da532f5	\N	\N
2026-12-26 08:01:50.314608+00	\N	\N	\N	\N	\N	\N	outbox.import	00000000-0000-0000-0000-000000000002	\\xb76237a9962b84c92d404fd5c82f251b45caf88f0eb8d00df40c6be82d780c33	\N	\N
2026-12-26 08:01:50.316418+00	\N	\N	\N	\N	\N	\N	payments	café	\\x09eb36d3b683baca8ef36c8824d4fdb3507c00ee041bbd5ac644802b04a57dec	\N	\N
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
1	3	2	2	2026-12-26 08:01:50.308044+00	\N	\N	\N	\N	\N	\N	\N	\N	\N
2	0	1	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
3	0	3	26	2026-12-26 08:01:50.311001+00	\N	\N	2519-10-23 08:01:50.310498+00	00000003-0000-8147-a863-374b96585a27	\N	\N	\N	{25,26}	{1,0}
4	0	3	29	2026-12-26 08:01:50.312831+00	\N	\N	\N	00000004-0000-81e2-8197-c064b9f2abc8	\N	\N	{0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,2,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0}	{28,29}	{2,3}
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
28	4	0	28	infinity	infinity	1973302099	1	0	2026-12-26 08:01:50.312606+00	café	café
29	4	0	29	2026-12-26 08:01:50.312606+00	\N	1973302099	0	0	\N	café	\N
\.
COPY outbox.participant_failure (participant, enlisted_by, since, retry_at, error) FROM stdin;
\.
COPY outbox.participant_stray (participant, gid) FROM stdin;
\.
COPY outbox.retention (scope, keep) FROM stdin;
*	180000 days
\.
COPY outbox.saga (id, name, key, version, input, started_at, state, "position", undoing, awaiting, command_id, cause, refusal, stuck_at, finished_at) FROM stdin;
01a2b15e-cef1-71f3-8f4b-f8eb6777a2b0	café	café	1	"café"	2026-12-26 08:01:50.321122+00	running	1	f	t	4c3c882f99b7a39883d4c59e52401d1b	\N	\N	\N	\N
\.
COPY outbox.saga_barrier (issued_at, kept_from, step_id, scope, state, result) FROM stdin;
\.
COPY outbox.saga_definition (name, version, "position", step, timeout, attempts, pivot, action_topic, action_function, action_owner, compensation_topic, compensation_function, compensation_owner, search_path, defined_by) FROM stdin;
café	1	1	café	4320000:00:00	5	f	stock	\N	\N	\N	\N	\N	"$user", public	shop
café	1	2	ship	00:00:30	5	f	\N	public.ship	shop	\N	\N	\N	"$user", public	shop
\.
COPY outbox.saga_step (saga_id, "position", id, issued_at, phase_began_at, state, attempts, result, error, refusal) FROM stdin;
01a2b15e-cef1-71f3-8f4b-f8eb6777a2b0	1	01a2b15e-cef1-71f3-ad72-ca361a22f353	2026-12-26 08:01:50.321122+00	2026-12-26 08:01:50.321122+00	running	1	\N	\N	\N
\.
COPY outbox.saga_timer (saga_id, due_at, command_id) FROM stdin;
01a2b15e-cef1-71f3-8f4b-f8eb6777a2b0	2519-10-23 08:01:50.321122+00	4c3c882f99b7a39883d4c59e52401d1b
\.
COPY outbox.stream (revision, last_version, consumer, stream) FROM stdin;
1	1	inbox	café
\.
COPY outbox.subscription (id, name, topics, lanes, max_attempts, backoff, max_backoff, dead_holds_key, paused, created_at, created_with) FROM stdin;
1	backlog café	{café.ord*}	4	100	00:00:01	01:00:00	t	f	2026-12-26 08:01:50.306458+00	{"lanes": 4, "start": "earliest", "topics": ["café.ord*"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
2	full	{full}	1	100	00:00:01	01:00:00	t	f	2026-12-26 08:01:50.308609+00	{"lanes": 1, "start": "earliest", "topics": ["full"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
3	leased	{leased}	1	100	00:00:01	01:00:00	t	f	2026-12-26 08:01:50.309176+00	{"lanes": 1, "start": "earliest", "topics": ["leased"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
4	failing	{failing}	1	1	00:00:01	01:00:00	t	f	2026-12-26 08:01:50.311467+00	{"lanes": 1, "start": "earliest", "topics": ["failing"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 1}
5	seats	{seats}	1	100	00:00:01	01:00:00	t	f	2026-12-26 08:01:50.316934+00	{"lanes": 1, "start": "earliest", "topics": ["seats"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
6	stock	{stock}	1	100	00:00:01	01:00:00	t	f	2026-12-26 08:01:50.319876+00	{"lanes": 1, "start": "earliest", "topics": ["stock"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
7	outbox.replies.saga	{outbox.replies.saga}	1	2147483647	00:00:01	01:00:00	f	f	2026-12-26 08:01:50.321683+00	{"lanes": 1, "start": "earliest", "topics": ["outbox.replies.saga"], "backoff": 1, "on_dead": "continue", "max_backoff": 3600, "max_attempts": 2147483647}
\.
COPY outbox.tcc_outcome (retained_from, issued_at, scope, branch_id, digest, confirmed) FROM stdin;
\.
COPY outbox.tcc_reservation (reserved_at, issued_at, scope, branch_id, digest) FROM stdin;
2026-12-26 08:01:50.319297+00	\N	seats	outbox_7723519897154839759.5.16612_01a2b15e-ceed-7d58-8842-0f7ea6e134a4_025efc273b4854a8	\\x7c36879da88e3bea60ee318ecc0a9f520d75ab23fd7c9c70d5075f283da532f5
\.
COPY public.booking (global_id, branch_id) FROM stdin;
01a2b15e-ceed-7d58-8842-0f7ea6e134a4	outbox_7723519897154839759.5.16612_01a2b15e-ceed-7d58-8842-0f7ea6e134a4_025efc273b4854a8
\.
COPY public.checkout (saga_id) FROM stdin;
01a2b15e-cef1-71f3-8f4b-f8eb6777a2b0
\.
COPY public.leased (delivery_id, id, payload) FROM stdin;
00000003-0000-8147-a863-374b96585a27	01a2b15e-cee5-767e-90c9-84511fc1b0da	1
00000003-0000-8147-a863-374b96585a27	01a2b15e-cee5-7697-9afe-ac7b6bb0ebaf	2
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
