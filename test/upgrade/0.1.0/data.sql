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
1	1	2026-12-26 08:37:58.894145+00	01a2b17f-e5ee-7251-b089-da49d0a27298	1973302099	café.orders	{"n": 1}	café	\N	\N	\N	\N	\N	\N
2	1	2026-12-26 08:37:58.894307+00	01a2b17f-e5ee-74e9-8f9f-503dc3003ddc	1973302099	café.orders	{"n": 2}	café	\N	\N	\N	\N	\N	\N
3	3	2026-12-26 08:37:58.895624+00	01a2b17f-e5ef-79fb-bf26-da38acde4297	-1383299446	café.orders	{"n": 3}	café3	\N	\N	\N	\N	\N	\N
4	3	2026-12-26 08:37:58.895639+00	01a2b17f-e5ef-7a39-afed-bc569a279ec5	1875710186	café.orders	{"n": 4}	café4	\N	\N	\N	\N	\N	\N
5	3	2026-12-26 08:37:58.895645+00	01a2b17f-e5ef-7a51-ada9-e240e235c528	-514759057	café.orders	{"n": 5}	café0	\N	\N	\N	\N	\N	\N
6	3	2026-12-26 08:37:58.895649+00	01a2b17f-e5ef-7a62-b0a7-c312cb23dd68	252472824	café.orders	{"n": 6}	café1	\N	\N	\N	\N	\N	\N
7	3	2026-12-26 08:37:58.895654+00	01a2b17f-e5ef-7a76-9e8f-2034e6e1f57b	-677177148	café.orders	{"n": 7}	café2	\N	\N	\N	\N	\N	\N
8	3	2026-12-26 08:37:58.895659+00	01a2b17f-e5ef-7a8b-b2a2-2a778a71ea8d	-1383299446	café.orders	{"n": 8}	café3	\N	\N	\N	\N	\N	\N
9	3	2026-12-26 08:37:58.895663+00	01a2b17f-e5ef-7a9b-9682-127dd23f1729	1875710186	café.orders	{"n": 9}	café4	\N	\N	\N	\N	\N	\N
10	3	2026-12-26 08:37:58.895668+00	01a2b17f-e5ef-7ab0-8ed7-e5580962186f	-514759057	café.orders	{"n": 10}	café0	\N	\N	\N	\N	\N	\N
11	3	2026-12-26 08:37:58.895673+00	01a2b17f-e5ef-7ac4-b137-24bc37d4ba68	252472824	café.orders	{"n": 11}	café1	\N	\N	\N	\N	\N	\N
12	3	2026-12-26 08:37:58.895678+00	01a2b17f-e5ef-7ad9-b442-9989037a43c6	-677177148	café.orders	{"n": 12}	café2	\N	\N	\N	\N	\N	\N
13	3	2026-12-26 08:37:58.895682+00	01a2b17f-e5ef-7ae9-a791-03c478c094b6	-1383299446	café.orders	{"n": 13}	café3	\N	\N	\N	\N	\N	\N
14	3	2026-12-26 08:37:58.895687+00	01a2b17f-e5ef-7afd-9b1d-e01b5a489b2f	1875710186	café.orders	{"n": 14}	café4	\N	\N	\N	\N	\N	\N
15	3	2026-12-26 08:37:58.895691+00	01a2b17f-e5ef-7b0e-9c6c-eb32be568a5b	-514759057	café.orders	{"n": 15}	café0	\N	\N	\N	\N	\N	\N
16	3	2026-12-26 08:37:58.895696+00	01a2b17f-e5ef-7b22-9ee9-471ef8ff0a01	252472824	café.orders	{"n": 16}	café1	\N	\N	\N	\N	\N	\N
17	3	2026-12-26 08:37:58.895701+00	01a2b17f-e5ef-7b37-8dda-bcaf53cce2f5	-677177148	café.orders	{"n": 17}	café2	\N	\N	\N	\N	\N	\N
18	3	2026-12-26 08:37:58.895706+00	01a2b17f-e5ef-7b4b-9c11-fff2d5a6bcf7	-1383299446	café.orders	{"n": 18}	café3	\N	\N	\N	\N	\N	\N
19	3	2026-12-26 08:37:58.89571+00	01a2b17f-e5ef-7b5c-9953-148c89c30b41	1875710186	café.orders	{"n": 19}	café4	\N	\N	\N	\N	\N	\N
20	3	2026-12-26 08:37:58.895715+00	01a2b17f-e5ef-7b70-8631-cd93266e6d66	-514759057	café.orders	{"n": 20}	café0	\N	\N	\N	\N	\N	\N
21	3	2026-12-26 08:37:58.89572+00	01a2b17f-e5ef-7b85-b57a-cc50d1a59162	252472824	café.orders	{"n": 21}	café1	\N	\N	\N	\N	\N	\N
22	3	2026-12-26 08:37:58.895725+00	01a2b17f-e5ef-7b99-bda0-343b5db8b39c	-677177148	café.orders	{"n": 22}	café2	\N	\N	\N	\N	\N	\N
23	23	2026-12-26 08:37:58.897107+00	00000000-0000-0000-0000-000000000001	1973302099	full	\N	café	café	\\x00ff	{"café": "café"}	7	\N	\N
24	24	2026-12-26 08:37:58.901253+00	01a2b17f-e5f5-740c-8b66-2c1ebc36c8e4	24	full	"later"	\N	\N	\N	\N	\N	2500-01-01 00:00:00+00	\N
25	25	2026-12-26 08:37:58.902444+00	01a2b17f-e5f6-771a-ae5a-0aebc228832b	25	leased	1	\N	\N	\N	\N	\N	\N	\N
26	25	2026-12-26 08:37:58.90246+00	01a2b17f-e5f6-775c-9096-78e7e3b35d4d	26	leased	2	\N	\N	\N	\N	\N	\N	\N
27	27	2026-12-26 08:37:58.906283+00	01a2b17f-e5fa-7487-9105-f90a0cdd4dbf	27	leased	3	\N	\N	\N	\N	\N	\N	\N
28	28	2026-12-26 08:37:58.907245+00	01a2b17f-e5fb-73eb-873b-9d545ea89f77	1973302099	failing	1	café	\N	\N	\N	\N	\N	\N
29	28	2026-12-26 08:37:58.90726+00	01a2b17f-e5fb-7428-977b-db53af564465	1973302099	failing	2	café	\N	\N	\N	\N	\N	\N
30	30	2026-12-26 08:37:58.916873+00	00000000-0000-0000-0000-000000000002	1973302099	imported	"café"	café	\N	\N	\N	\N	\N	\N
31	31	2026-12-26 08:37:58.920269+00	01a2b17f-e608-744d-831d-8ba2950875ef	1973302099	payments	{"new": {"note": "café", "reference": "café"}, "old": null}	café	insert	\N	\N	\N	\N	\N
32	32	2026-12-26 08:37:58.949645+00	01a2b17f-e625-7a51-bf92-cbfe48ec0b5e	32	stock	{"key": "café", "saga": "café", "step": "café", "input": "café", "phase": "action", "results": {}, "saga_id": "01a2b17f-e625-79db-9142-192699827b04", "step_id": "01a2b17f-e625-79db-81ee-e1d978d09679", "reply_to": "outbox.replies.saga", "issued_at": "2026-12-26T08:37:58.949616+00:00", "retriable": false, "command_id": "0469db311d25a81c4148416415bb733f"}	\N	action	\N	\N	\N	\N	\N
\.
COPY outbox.event_horizon (singleton, high_water, pending, kept_from, revisit_from, stored_at) FROM stdin;
\.
COPY outbox.event_policy (singleton, keep) FROM stdin;
t	500 years
\.
COPY outbox.global_branch (global_id, branch, branch_id, coordinator, participant, enlisted_by, enlisted_at, params, command_id, vote, xid, due_at, attempts, error, outcome, finished_at, mixed) FROM stdin;
01a2b17f-e60b-7937-a145-9ed12bb46706	café	outbox_7723529210925659937.5.16613_01a2b17f-e60b-7937-a145-9ed12bb46706_021ad42ab6d560f5	7723529210925659937.5.16613	seats	shop	2026-12-26 08:37:58.931251+00	"café"	7feba5de4d7efba04c35fda1077b08ba	t	\N	\N	0	\N	\N	\N	f
\.
COPY outbox.global_transaction (id, coordinator, protocol, begun_at, deadline, decision, decided_at) FROM stdin;
01a2b17f-e60b-7937-a145-9ed12bb46706	7723529210925659937.5.16613	tcc	2026-12-26 08:37:58.923576+00	2519-10-23 08:37:58.923576+00	\N	\N
\.
COPY outbox.horizon (scope, issued_at) FROM stdin;
\.
COPY outbox.idempotency_key (completed_at, issued_at, purge_at, created_at, lease_until, attempt, abandoned, scope, key, digest, result, params) FROM stdin;
2026-12-26 08:37:58.91439+00	\N	\N	\N	\N	\N	\N	café	café	\\x3350c188116c58bddf1f933c49dd746d6a296793c333553ac9e60c2eba1b5986	"café"	\N
\N	\N	\N	2026-12-26 08:37:58.915145+00	2519-10-23 08:37:58.915145+00	\N	\N	café	leased	\\xefb8bfaafac1354be2ed1e5f4d75825007da021674193acb4bd51a445fa7460e	\N	{}
2026-12-26 08:37:58.915646+00	\N	\N	\N	\N	\N	\N	inbox	café	\\x7c36879da88e3bea60ee318ecc0a9f520d75ab23fd7c9c70d5075f283da532f5	\N	\N
2026-12-26 08:37:58.916852+00	\N	\N	\N	\N	\N	\N	outbox.import	00000000-0000-0000-0000-000000000002	\\xb76237a9962b84c92d404fd5c82f251b45caf88f0eb8d00df40c6be82d780c33	\N	\N
2026-12-26 08:37:58.920116+00	\N	\N	\N	\N	\N	\N	payments	café	\\x09eb36d3b683baca8ef36c8824d4fdb3507c00ee041bbd5ac644802b04a57dec	\N	\N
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
1	3	2	2	2026-12-26 08:37:58.895007+00	\N	\N	\N	\N	\N	\N	\N	\N	\N
2	0	1	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
3	0	3	26	2026-12-26 08:37:58.905808+00	\N	\N	2519-10-23 08:37:58.904625+00	00000003-0000-81f2-b900-69ff33c9673b	\N	\N	\N	{25,26}	{1,0}
4	0	3	29	2026-12-26 08:37:58.909785+00	\N	\N	\N	00000004-0000-81fb-a8c6-80352e96bfa9	\N	\N	{0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,2,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0}	{28,29}	{2,3}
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
28	4	0	28	infinity	infinity	1973302099	1	0	2026-12-26 08:37:58.909287+00	café	café
29	4	0	29	2026-12-26 08:37:58.909287+00	\N	1973302099	0	0	\N	café	\N
\.
COPY outbox.participant_failure (participant, enlisted_by, since, retry_at, error) FROM stdin;
\.
COPY outbox.participant_stray (participant, gid) FROM stdin;
\.
COPY outbox.retention (scope, keep) FROM stdin;
*	180000 days
\.
COPY outbox.saga (id, name, key, version, input, started_at, state, "position", undoing, awaiting, command_id, cause, refusal, stuck_at, finished_at) FROM stdin;
01a2b17f-e625-79db-9142-192699827b04	café	café	1	"café"	2026-12-26 08:37:58.949616+00	running	1	f	t	0469db311d25a81c4148416415bb733f	\N	\N	\N	\N
\.
COPY outbox.saga_barrier (issued_at, kept_from, step_id, scope, state, result) FROM stdin;
\.
COPY outbox.saga_definition (name, version, "position", step, timeout, attempts, pivot, action_topic, action_function, action_owner, compensation_topic, compensation_function, compensation_owner, search_path, defined_by) FROM stdin;
café	1	1	café	4320000:00:00	5	f	stock	\N	\N	\N	\N	\N	"$user", public	shop
café	1	2	ship	00:00:30	5	f	\N	public.ship	shop	\N	\N	\N	"$user", public	shop
\.
COPY outbox.saga_step (saga_id, "position", id, issued_at, phase_began_at, state, attempts, result, error, refusal) FROM stdin;
01a2b17f-e625-79db-9142-192699827b04	1	01a2b17f-e625-79db-81ee-e1d978d09679	2026-12-26 08:37:58.949616+00	2026-12-26 08:37:58.949616+00	running	1	\N	\N	\N
\.
COPY outbox.saga_timer (saga_id, due_at, command_id) FROM stdin;
01a2b17f-e625-79db-9142-192699827b04	2519-10-23 08:37:58.949616+00	0469db311d25a81c4148416415bb733f
\.
COPY outbox.stream (revision, last_version, consumer, stream) FROM stdin;
1	1	inbox	café
\.
COPY outbox.subscription (id, name, topics, lanes, max_attempts, backoff, max_backoff, dead_holds_key, paused, created_at, created_with) FROM stdin;
1	backlog café	{café.ord*}	4	100	00:00:01	01:00:00	t	f	2026-12-26 08:37:58.89257+00	{"lanes": 4, "start": "earliest", "topics": ["café.ord*"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
2	full	{full}	1	100	00:00:01	01:00:00	t	f	2026-12-26 08:37:58.896604+00	{"lanes": 1, "start": "earliest", "topics": ["full"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
3	leased	{leased}	1	100	00:00:01	01:00:00	t	f	2026-12-26 08:37:58.901896+00	{"lanes": 1, "start": "earliest", "topics": ["leased"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
4	failing	{failing}	1	1	00:00:01	01:00:00	t	f	2026-12-26 08:37:58.906818+00	{"lanes": 1, "start": "earliest", "topics": ["failing"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 1}
5	seats	{seats}	1	100	00:00:01	01:00:00	t	f	2026-12-26 08:37:58.922006+00	{"lanes": 1, "start": "earliest", "topics": ["seats"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
6	stock	{stock}	1	100	00:00:01	01:00:00	t	f	2026-12-26 08:37:58.941302+00	{"lanes": 1, "start": "earliest", "topics": ["stock"], "backoff": 1, "on_dead": "hold", "max_backoff": 3600, "max_attempts": 100}
7	outbox.replies.saga	{outbox.replies.saga}	1	2147483647	00:00:01	01:00:00	f	f	2026-12-26 08:37:58.950878+00	{"lanes": 1, "start": "earliest", "topics": ["outbox.replies.saga"], "backoff": 1, "on_dead": "continue", "max_backoff": 3600, "max_attempts": 2147483647}
\.
COPY outbox.tcc_outcome (retained_from, issued_at, scope, branch_id, digest, confirmed) FROM stdin;
\.
COPY outbox.tcc_reservation (reserved_at, issued_at, scope, branch_id, digest) FROM stdin;
2026-12-26 08:37:58.935297+00	\N	seats	outbox_7723529210925659937.5.16613_01a2b17f-e60b-7937-a145-9ed12bb46706_021ad42ab6d560f5	\\x7c36879da88e3bea60ee318ecc0a9f520d75ab23fd7c9c70d5075f283da532f5
\.
COPY public.booking (global_id, branch_id) FROM stdin;
01a2b17f-e60b-7937-a145-9ed12bb46706	outbox_7723529210925659937.5.16613_01a2b17f-e60b-7937-a145-9ed12bb46706_021ad42ab6d560f5
\.
COPY public.checkout (saga_id) FROM stdin;
01a2b17f-e625-79db-9142-192699827b04
\.
COPY public.leased (delivery_id, id, payload) FROM stdin;
00000003-0000-81f2-b900-69ff33c9673b	01a2b17f-e5f6-771a-ae5a-0aebc228832b	1
00000003-0000-81f2-b900-69ff33c9673b	01a2b17f-e5f6-775c-9096-78e7e3b35d4d	2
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
