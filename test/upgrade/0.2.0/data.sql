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
1	1	2026-12-30 05:52:23.906198+00	01a2c581-bd62-732b-bc11-b6f740273be4	1973302099	café.orders	{"n": 1}	café	\N	\N	\N	\N	\N	\N
2	1	2026-12-30 05:52:23.906275+00	01a2c581-bd62-7466-a50f-f72c08208a14	1973302099	café.orders	{"n": 2}	café	\N	\N	\N	\N	\N	\N
3	3	2026-12-30 05:52:23.910686+00	01a2c581-bd66-7af9-8ea6-e689f135744e	-1383299446	café.orders	{"n": 3}	café3	\N	\N	\N	\N	\N	\N
4	3	2026-12-30 05:52:23.910762+00	01a2c581-bd66-7c31-9ffb-68fc4fe7aa84	1875710186	café.orders	{"n": 4}	café4	\N	\N	\N	\N	\N	\N
5	3	2026-12-30 05:52:23.910766+00	01a2c581-bd66-7c41-ab2b-54905889866e	-514759057	café.orders	{"n": 5}	café0	\N	\N	\N	\N	\N	\N
6	3	2026-12-30 05:52:23.910784+00	01a2c581-bd66-7c8b-b23b-d5f7e8c5d495	252472824	café.orders	{"n": 6}	café1	\N	\N	\N	\N	\N	\N
7	3	2026-12-30 05:52:23.910787+00	01a2c581-bd66-7c97-80d3-6fe4eafbeee2	-677177148	café.orders	{"n": 7}	café2	\N	\N	\N	\N	\N	\N
8	3	2026-12-30 05:52:23.910789+00	01a2c581-bd66-7c9f-94c3-bacfabfbc84e	-1383299446	café.orders	{"n": 8}	café3	\N	\N	\N	\N	\N	\N
9	3	2026-12-30 05:52:23.910792+00	01a2c581-bd66-7cac-a248-517563049270	1875710186	café.orders	{"n": 9}	café4	\N	\N	\N	\N	\N	\N
10	3	2026-12-30 05:52:23.910795+00	01a2c581-bd66-7cb8-83e5-ebf8360dec0b	-514759057	café.orders	{"n": 10}	café0	\N	\N	\N	\N	\N	\N
11	3	2026-12-30 05:52:23.910798+00	01a2c581-bd66-7cc4-abdf-b9d8093b2489	252472824	café.orders	{"n": 11}	café1	\N	\N	\N	\N	\N	\N
12	3	2026-12-30 05:52:23.9108+00	01a2c581-bd66-7ccc-8027-b0e9a0be490b	-677177148	café.orders	{"n": 12}	café2	\N	\N	\N	\N	\N	\N
13	3	2026-12-30 05:52:23.910803+00	01a2c581-bd66-7cd9-b9db-9f0a64a6d9b1	-1383299446	café.orders	{"n": 13}	café3	\N	\N	\N	\N	\N	\N
14	3	2026-12-30 05:52:23.910805+00	01a2c581-bd66-7ce1-8d2d-8c05bd2f0cd1	1875710186	café.orders	{"n": 14}	café4	\N	\N	\N	\N	\N	\N
15	3	2026-12-30 05:52:23.910808+00	01a2c581-bd66-7ced-a842-f7c081b037a6	-514759057	café.orders	{"n": 15}	café0	\N	\N	\N	\N	\N	\N
16	3	2026-12-30 05:52:23.91081+00	01a2c581-bd66-7cf5-923b-86c877fdbac7	252472824	café.orders	{"n": 16}	café1	\N	\N	\N	\N	\N	\N
17	3	2026-12-30 05:52:23.910813+00	01a2c581-bd66-7d02-aeca-05d15de59347	-677177148	café.orders	{"n": 17}	café2	\N	\N	\N	\N	\N	\N
18	3	2026-12-30 05:52:23.910815+00	01a2c581-bd66-7d0a-aec4-3ab76e2114f8	-1383299446	café.orders	{"n": 18}	café3	\N	\N	\N	\N	\N	\N
19	3	2026-12-30 05:52:23.910818+00	01a2c581-bd66-7d16-9fd7-5e0ecc86b9ff	1875710186	café.orders	{"n": 19}	café4	\N	\N	\N	\N	\N	\N
20	3	2026-12-30 05:52:23.91082+00	01a2c581-bd66-7d1e-9775-04ed41015294	-514759057	café.orders	{"n": 20}	café0	\N	\N	\N	\N	\N	\N
21	3	2026-12-30 05:52:23.910822+00	01a2c581-bd66-7d26-9b93-279f2e584f51	252472824	café.orders	{"n": 21}	café1	\N	\N	\N	\N	\N	\N
22	3	2026-12-30 05:52:23.910825+00	01a2c581-bd66-7d33-b593-f338b9c5f461	-677177148	café.orders	{"n": 22}	café2	\N	\N	\N	\N	\N	\N
23	23	2026-12-30 05:52:23.912478+00	00000000-0000-0000-0000-000000000001	1973302099	full	\N	café	café	\\x00ff	{"café": "café"}	7	\N	\N
24	24	2026-12-30 05:52:23.912701+00	01a2c581-bd68-7b37-972e-848755bb8a70	24	full	"later"	\N	\N	\N	\N	\N	2500-01-01 00:00:00+00	\N
25	25	2026-12-30 05:52:23.914947+00	01a2c581-bd6a-7f26-8af7-6aa17b2b805c	25	leased	1	\N	\N	\N	\N	\N	\N	\N
26	25	2026-12-30 05:52:23.914965+00	01a2c581-bd6a-7f70-9757-7368f45591fe	26	leased	2	\N	\N	\N	\N	\N	\N	\N
27	27	2026-12-30 05:52:23.923909+00	01a2c581-bd73-7e8b-9fed-73394f0552f0	27	leased	3	\N	\N	\N	\N	\N	\N	\N
28	28	2026-12-30 05:52:23.924711+00	01a2c581-bd74-7b60-9e2e-5cd610689891	1973302099	failing	1	café	\N	\N	\N	\N	\N	\N
29	28	2026-12-30 05:52:23.924721+00	01a2c581-bd74-7b89-a38a-58e19c586914	1973302099	failing	2	café	\N	\N	\N	\N	\N	\N
30	30	2026-12-30 05:52:23.930941+00	00000000-0000-0000-0000-000000000002	1973302099	imported	"café"	café	\N	\N	\N	\N	\N	\N
31	31	2026-12-30 05:52:23.943483+00	01a2c581-bd87-77ba-aade-0097399de033	1973302099	payments	{"new": {"note": "café", "reference": "café"}, "old": null}	café	insert	\N	\N	\N	\N	\N
32	32	2026-12-30 05:52:23.960371+00	01a2c581-bd98-75ef-bf2c-9733462374b7	32	stock	{"key": "café", "saga": "café", "step": "café", "input": "café", "phase": "action", "results": {}, "saga_id": "01a2c581-bd98-7578-ae5c-8feaddcbbc9a", "step_id": "01a2c581-bd98-7578-95e6-197cd9eb2f6f", "reply_to": "outbox.replies.saga", "issued_at": "2026-12-30T05:52:23.960342+00:00", "retriable": false, "command_id": "23826f9bf360e78ddfc7fb8b65525912"}	\N	action	\N	\N	\N	\N	\N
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
01a2c581-bd89-7970-b63c-988e67ae5c5d	café	outbox_7724970882112829618.5.16756_01a2c581-bd89-7970-b63c-988e67ae5c5d_01a2c581-bd8f-7ee9-9371-23645a9f4420	7724970882112829618.5.16756	seats	shop	2026-12-30 05:52:23.951932+00	"café"	6699862b562ea2758ed80da8c6b40043	t	\N	\N	0	\N	\N	\N	f	f	\N	\N
\.
COPY outbox.global_transaction (id, coordinator, protocol, begun_at, deadline, decision, decided_at) FROM stdin;
01a2c581-bd89-7970-b63c-988e67ae5c5d	7724970882112829618.5.16756	tcc	2026-12-30 05:52:23.94559+00	2519-10-27 05:52:23.94559+00	\N	\N
\.
COPY outbox.horizon (scope, issued_at) FROM stdin;
\.
COPY outbox.idempotency_key (completed_at, issued_at, purge_at, created_at, lease_until, attempt, abandoned, scope, key, digest, result, params) FROM stdin;
2026-12-30 05:52:23.91232+00	\N	\N	\N	\N	\N	\N	outbox.import	00000000-0000-0000-0000-000000000001	\\x63fc7b7a140265a71165fd18637e26b014100ec59c04a155a43d8b7d8d6f6df3	"full"	\N
2026-12-30 05:52:23.928345+00	\N	\N	\N	\N	\N	\N	café	café	\\x3350c188116c58bddf1f933c49dd746d6a296793c333553ac9e60c2eba1b5986	"café"	\N
\N	\N	\N	2026-12-30 05:52:23.928646+00	2519-10-27 05:52:23.928646+00	\N	\N	café	leased	\\xefb8bfaafac1354be2ed1e5f4d75825007da021674193acb4bd51a445fa7460e	\N	{}
2026-12-30 05:52:23.928946+00	\N	\N	\N	\N	\N	\N	inbox	café	\\x7c36879da88e3bea60ee318ecc0a9f520d75ab23fd7c9c70d5075f283da532f5	\N	\N
2026-12-30 05:52:23.930927+00	\N	\N	\N	\N	\N	\N	outbox.import	00000000-0000-0000-0000-000000000002	\\xb76237a9962b84c92d404fd5c82f251b45caf88f0eb8d00df40c6be82d780c33	"imported"	\N
2026-12-30 05:52:23.943191+00	\N	\N	\N	\N	\N	\N	payments	café	\\x09eb36d3b683baca8ef36c8824d4fdb3507c00ee041bbd5ac644802b04a57dec	\N	\N
\.
COPY outbox.intervention (id, at, role, action, target, reason, detail) FROM stdin;
\.
COPY outbox.key_sweep (only_row, next_block, next_sweep_at) FROM stdin;
\.
COPY outbox.key_version (revision, version, topic, key) FROM stdin;
1	1	café	café
\.
COPY outbox.lane (subscription, number, revision, high_water, last_active, next_due, next_due_position, lease_until, delivery_id, crowd, pending, held, positions, marks, stamp, leases, waiting, heads, retry_debt, next_delayed, next_delayed_position, former_through) FROM stdin;
1	0	-8744597824219305297	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	-957548425270941023	\N	\N	\N	\N	\N	\N	\N
1	1	-8744597824219305297	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	-957548425270941023	\N	\N	\N	\N	\N	\N	\N
1	2	-8744597824219305297	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	-957548425270941023	\N	\N	\N	\N	\N	\N	\N
1	3	1	2	2026-12-30 05:52:23.906804+00	\N	\N	\N	\N	\N	\N	\N	\N	\N	-957548425270941023	\N	\N	\N	\N	\N	\N	\N
2	0	-4956435006077771569	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	-8533874061554008479	\N	\N	\N	\N	\N	\N	\N
3	0	1	26	2026-12-30 05:52:23.916863+00	\N	\N	\N	\N	\N	\N	\N	\N	\N	-3626341763234786699	{218494503017911}	\N	\N	\N	\N	\N	\N
4	0	2	29	2026-12-30 05:52:23.925623+00	\N	\N	\N	\N	\N	\N	{0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,2,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0}	\N	\N	3807189702303031661	{128127038225385}	\N	\N	\N	\N	\N	\N
5	0	-1186837650765539762	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	2373675301531079523	\N	\N	\N	\N	\N	\N	\N
6	0	-7866507981358120184	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	-2713728110993311249	\N	\N	\N	\N	\N	\N	\N
7	0	-7273758125620265381	0	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	-3899227822469020855	\N	\N	\N	\N	\N	\N	\N
\.
COPY outbox.lease (delivery_id, lease_until, subscription, batch_limit, rows_hidden, events) FROM stdin;
00000003-0000-81c6-b837-3cddb7b0c0ec	2519-10-27 05:52:23.916736+00	3	0	f	\\x32cdffffff9fcba0c7650002fdffffffbfe7d3caac0100
00000004-0000-8174-87e6-997be93c5d99	2026-12-30 05:52:53.925617+00	4	0	f	\\x38a6cdf1d9eebfe5a9c10100028080808080f7ccf97600
\.
COPY outbox.lease_progress (delivery_id, part, revision, states) FROM stdin;
00000003-0000-81c6-b837-3cddb7b0c0ec	0	1	\\x01
00000004-0000-8174-87e6-997be93c5d99	0	1	\\x0e
\.
COPY outbox.lost_lease (delivery_id, lost_at) FROM stdin;
\.
COPY outbox.maintenance_failure (step, since, sqlstate, message) FROM stdin;
\.
COPY outbox.maintenance_heartbeat (only_row, at, in_use) FROM stdin;
\.
COPY outbox.parked ("position", subscription, lane, turn, not_before, due_at, key_hash, attempts, crowd, failed_at, held_key, error, first_failed_at, run) FROM stdin;
29	4	0	29	2026-12-30 05:52:23.926356+00	\N	1973302099	0	0	\N	café	\N	\N	\N
28	4	0	28	infinity	infinity	1973302099	1	0	2026-12-30 05:52:23.926356+00	café	café	2026-12-30 05:52:23.926356+00	\N
\.
COPY outbox.participant_failure (participant, enlisted_by, since, retry_at, error, error_code) FROM stdin;
\.
COPY outbox.participant_stray (participant, gid) FROM stdin;
\.
COPY outbox.retention (scope, keep) FROM stdin;
*	180000 days
\.
COPY outbox.saga (id, name, key, version, input, started_at, state, "position", undoing, awaiting, command_id, cause, refusal, stuck_at, finished_at, history_length, erased_at) FROM stdin;
01a2c581-bd98-7578-ae5c-8feaddcbbc9a	café	café	1	"café"	2026-12-30 05:52:23.960342+00	running	1	f	f	\N	\N	\N	\N	\N	2	\N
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
01a2c581-bd98-7578-ae5c-8feaddcbbc9a	2026-12-30 05:52:23.960342+00	1	started	\N	\N	\N	\N	\N	\N
01a2c581-bd98-7578-ae5c-8feaddcbbc9a	2026-12-30 05:52:23.960343+00	2	sent	1	f	1	23826f9bf360e78ddfc7fb8b65525912	\N	\N
\.
COPY outbox.saga_step (saga_id, "position", id, issued_at, phase_began_at, state, attempts, result, error, refusal, command_id, in_flight, stuck, lock_wait, signal_ok, signal_result) FROM stdin;
01a2c581-bd98-7578-ae5c-8feaddcbbc9a	1	01a2c581-bd98-7578-95e6-197cd9eb2f6f	2026-12-30 05:52:23.960342+00	2026-12-30 05:52:23.960342+00	running	1	\N	\N	\N	23826f9bf360e78ddfc7fb8b65525912	t	\N	\N	\N	\N
\.
COPY outbox.saga_timer (saga_id, due_at, command_id, "position", is_call) FROM stdin;
01a2c581-bd98-7578-ae5c-8feaddcbbc9a	2519-10-27 05:52:23.960342+00	23826f9bf360e78ddfc7fb8b65525912	1	f
\.
COPY outbox.stream (revision, last_version, consumer, stream) FROM stdin;
1	1	inbox	café
\.
COPY outbox.subscription (id, name, topics, lanes, max_attempts, backoff, max_backoff, dead_holds_key, paused, created_at, created_with, max_leases, rewinds, stamp, never_read_through) FROM stdin;
1	backlog café	{café.ord*}	4	100	00:00:01	01:00:00	t	f	2026-12-30 05:52:23.905384+00	{"lanes": 4, "start": "earliest", "topics": ["café.ord*"], "backoff": 1, "on_dead": "hold", "max_leases": null, "max_backoff": 3600, "max_attempts": 100}	0	0	-957548425270941023	0
2	full	{full}	1	100	00:00:01	01:00:00	t	f	2026-12-30 05:52:23.911413+00	{"lanes": 1, "start": "earliest", "topics": ["full"], "backoff": 1, "on_dead": "hold", "max_leases": null, "max_backoff": 3600, "max_attempts": 100}	0	0	-8533874061554008479	0
3	leased	{leased}	1	100	00:00:01	01:00:00	t	f	2026-12-30 05:52:23.91319+00	{"lanes": 1, "start": "earliest", "topics": ["leased"], "backoff": 1, "on_dead": "hold", "max_leases": 1, "max_backoff": 3600, "max_attempts": 100}	1	0	-3626341763234786699	0
4	failing	{failing}	1	1	00:00:01	01:00:00	t	f	2026-12-30 05:52:23.924413+00	{"lanes": 1, "start": "earliest", "topics": ["failing"], "backoff": 1, "on_dead": "hold", "max_leases": null, "max_backoff": 3600, "max_attempts": 1}	0	0	3807189702303031661	0
5	seats	{seats}	1	100	00:00:01	01:00:00	t	f	2026-12-30 05:52:23.944365+00	{"lanes": 1, "start": "earliest", "topics": ["seats"], "backoff": 1, "on_dead": "hold", "max_leases": null, "max_backoff": 3600, "max_attempts": 100}	0	0	2373675301531079523	0
6	stock	{stock}	1	100	00:00:01	01:00:00	t	f	2026-12-30 05:52:23.953923+00	{"lanes": 1, "start": "earliest", "topics": ["stock"], "backoff": 1, "on_dead": "hold", "max_leases": null, "max_backoff": 3600, "max_attempts": 100}	0	0	-2713728110993311249	0
7	outbox.replies.saga	{outbox.replies.saga}	1	2147483647	00:00:01	01:00:00	f	f	2026-12-30 05:52:23.968236+00	{"lanes": 1, "start": "earliest", "topics": ["outbox.replies.saga"], "backoff": 1, "on_dead": "continue", "max_leases": null, "max_backoff": 3600, "max_attempts": 2147483647}	0	0	-3899227822469020855	0
\.
COPY outbox.tcc_outcome (retained_from, issued_at, scope, branch_id, digest, confirmed) FROM stdin;
\.
COPY outbox.tcc_reservation (reserved_at, issued_at, scope, branch_id, digest) FROM stdin;
2026-12-30 05:52:23.95282+00	2026-12-30 05:52:23.951932+00	seats	outbox_7724970882112829618.5.16756_01a2c581-bd89-7970-b63c-988e67ae5c5d_01a2c581-bd8f-7ee9-9371-23645a9f4420	\\x7c36879da88e3bea60ee318ecc0a9f520d75ab23fd7c9c70d5075f283da532f5
\.
COPY outbox.testing_mark (only_row) FROM stdin;
\.
COPY outbox.topic_horizon (topic, stored_at) FROM stdin;
\.
COPY outbox.topic_retention (topics, keep) FROM stdin;
\.
COPY public.booking (global_id, branch_id) FROM stdin;
01a2c581-bd89-7970-b63c-988e67ae5c5d	outbox_7724970882112829618.5.16756_01a2c581-bd89-7970-b63c-988e67ae5c5d_01a2c581-bd8f-7ee9-9371-23645a9f4420
\.
COPY public.checkout (saga_id) FROM stdin;
01a2c581-bd98-7578-ae5c-8feaddcbbc9a
\.
COPY public.leased (delivery_id, id, payload) FROM stdin;
00000003-0000-81c6-b837-3cddb7b0c0ec	01a2c581-bd6a-7f26-8af7-6aa17b2b805c	1
00000003-0000-81c6-b837-3cddb7b0c0ec	01a2c581-bd6a-7f70-9757-7368f45591fe	2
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
