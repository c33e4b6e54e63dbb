# Every public function and view, used by a role whose search_path shadows the catalog with objects that raise an error.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $node = start_node();
sql($node, <<'SQL');
CREATE ROLE tenant LOGIN;
SELECT outbox.grant_access('tenant', 'admin');
GRANT CREATE ON SCHEMA public TO tenant;
CREATE SCHEMA shadow AUTHORIZATION tenant;
SQL

my $tenant = session($node, user => 'tenant');
$tenant->query(<<'SQL');
CREATE TABLE public.payment (reference text PRIMARY KEY, amount numeric, at timestamptz);
CREATE TABLE public.debezium (id uuid, aggregatetype text, aggregateid text, type text, payload jsonb);
CREATE FUNCTION public.echo(jsonb) RETURNS jsonb LANGUAGE sql AS 'SELECT $1';
CREATE FUNCTION public.ignore(outbox.message) RETURNS void LANGUAGE sql AS '';
CREATE FUNCTION public.complain() RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RAISE SQLSTATE ''SHADO''; END';

DO $$
DECLARE
	command text;
	body text := 'LANGUAGE plpgsql AS ''BEGIN RAISE SQLSTATE ''''SHADO''''; END''';
BEGIN
	FOR command IN
		SELECT format('CREATE FUNCTION shadow.%I(%s) RETURNS boolean %s', proname, oidvectortypes(proargtypes), body)
		FROM pg_proc WHERE pronamespace IN ('pg_catalog'::regnamespace, 'outbox'::regnamespace)
			AND oidvectortypes(proargtypes) !~ '\m(internal|cstring|any|anycompatiblemultirange|unknown|void|_caller|pg_ddl_command|\w*trigger|\w+_handler)\M'
		UNION ALL
		SELECT format('CREATE OPERATOR shadow.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = shadow.%I)',
			oprname, oprleft::regtype, oprright::regtype, proname)
		FROM pg_operator, pg_proc p WHERE oprkind = 'b' AND p.oid = oprcode AND proargtypes[0] = oprleft AND proargtypes[1] = oprright
		UNION ALL
		SELECT format('CREATE DOMAIN shadow.%I AS text CHECK (public.complain())', typname)
		FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype = 'b' AND typname !~ '^_'
		UNION ALL
		SELECT format('CREATE TEMPORARY VIEW %I AS SELECT WHERE public.complain()', relname)
		FROM pg_class WHERE relnamespace IN ('pg_catalog'::regnamespace, 'outbox'::regnamespace) AND relkind IN ('r', 'v', 'S')
	LOOP
		EXECUTE command;
	END LOOP;
END
$$;
SET search_path = pg_temp, shadow, pg_catalog;
SQL
is($tenant->sqlstate("SELECT $_"), 'SHADO', "the shadows catch $_") for '1 = 1', 'now()', q{'x'::text}, 'FROM pg_roles';

# Each line is a statement, and perhaps what it must print.
my $story = <<'SQL';
SELECT outbox.set_testing(true), outbox.reset(), outbox.assert_finished()
SELECT outbox.run_sagas()
SELECT outbox.set_testing(false)
SELECT outbox.grant_access('tenant', 'monitor'), outbox.revoke_access('tenant', 'monitor')
SELECT outbox.set_retention('s', '1h'), outbox.reset_retention('s'), outbox.set_event_retention('1h'), outbox.reset_event_retention('t')
SELECT outbox.subscribe('s', '{t}', max_attempts => 1), outbox.alter_subscription('s', backoff => '1ms')
SELECT outbox.set_version('t', 'k', 4), outbox.next_version('t', 'k')  --> |5
SELECT outbox.publish('t', '1', 'k') AS id \gset
SELECT outbox.wait('s')  --> t
SELECT delivery_id FROM outbox.lease('s') \gset
SELECT outbox.open_leases('s')  --> 1
SELECT outbox.wait_any('{s}', '0'), outbox.rewinds('s'), outbox.topics('s'), outbox.failed_events('s')
SELECT * FROM outbox.peek('s')
SELECT * FROM outbox.lease_errors(:'delivery_id')
SELECT outbox.extend(:'delivery_id', '1h'), outbox.release(:'delivery_id')
SELECT outbox.nack(delivery_id, ARRAY[id], 'no') FROM outbox.lease('s')
SELECT outbox.redrive('s')  --> 1
SELECT outbox.nack(delivery_id, ARRAY[id], 'no') FROM outbox.lease('s')
SELECT outbox.discard('s', ARRAY[id]) FROM outbox.dead_letters  --> 1
SELECT state FROM outbox.trace(:'id')  --> done
SELECT outbox.amend_bytes(:'id', 'x', 'why not'), outbox.amend(:'id', '1', 'why not'), outbox.discard('s')
SELECT outbox.publish('t', '0', 'gone', deliver_at => '2999-01-01', id => pg_catalog.gen_random_uuid()) AS gone \gset
SELECT outbox.discard('s', ARRAY[:'gone'::pg_catalog.uuid]), outbox.cancel_delayed(:'gone'), outbox.cancel_delayed('t', 'gone')  --> 1|t|0
SELECT outbox.publish('t', '0', 'gone') IS NULL, outbox.erase_events('t', 'gone', 'why not')  --> f|1
SELECT outbox.seek('s', '-infinity')
SELECT outbox.ack(delivery_id) FROM outbox.lease('s')  --> 1
SELECT outbox.publish_bytes('t', 'x')
SELECT outbox.process('s', 'public.ignore')  --> 1
SELECT outbox.import_event(:'id', 't', '1', 'k'), outbox.import_event(pg_catalog.gen_random_uuid(), 't', '2')  --> f|t
BEGIN; SELECT payload FROM outbox.consume('s'); COMMIT  --> 2
SELECT outbox.digest('{"a": 1}')
SELECT outbox.await_durable(), outbox.why_unreadable('1') IS NULL  --> |t
SELECT outbox.once('s', 'once', '3', 'public.echo')  --> 3
SELECT attempt FROM outbox.claim('s', 'k', '{}', issued_at => '2020-01-01', lease => '1h')  --> 1
SELECT outbox.extend_claim('s', 'k', 1, '1h'), outbox.abandon('s', 'k', 1)
SELECT outbox.complete('s', 'k', '4', attempt) FROM outbox.claim('s', 'k', '{}')  --> 4
SELECT state FROM outbox.lookup('s', 'k')  --> completed
SELECT outbox.erase_result('s', 'once', 'why not')  --> t
SELECT outbox.forget('s', 'once', 'why not'), outbox.receive('s', 'once', '5')  --> t|t
SELECT outbox.reset_stream('s', 'k', 2), outbox.receive_version('s', 'k', 2)  --> |apply
SELECT outbox.capture('public.payment', 't')
SELECT outbox.deduplicate('public.payment', 'reference', '{amount,at}')
SELECT outbox.capture_outbox_table('public.debezium')
INSERT INTO public.payment VALUES ('r', 1, '2020-01-01'), ('r', 1.0, '2020-01-01') ON CONFLICT DO NOTHING RETURNING amount  --> 1
ALTER TABLE public.payment RENAME amount TO price
INSERT INTO public.debezium VALUES (pg_catalog.gen_random_uuid(), 't', 'd', 'made', '6')
BEGIN; SELECT key FROM outbox.consume('s'); COMMIT  --> r d
SELECT outbox.uncapture('public.payment')
SELECT outbox.undeduplicate('public.payment')
SELECT outbox.begin_global('2pc') AS global \gset
SELECT outbox.enlist(:'global', 'b') AS gid \gset
BEGIN; PREPARE TRANSACTION :'gid'
SELECT outbox.decide(:'global', 'commit')  --> commit
CALL outbox.resolve(:'global')  --> t
BEGIN; PREPARE TRANSACTION 'stray'; CALL outbox.force_resolve('stray', 'abort', 'why not')
SELECT outbox.adopt_coordinator(), outbox.close_global(:'global', 'why not')
SELECT outbox.begin_global('tcc') AS global \gset
SELECT outbox.enlist(:'global', 'b', 't', '{}') AS branch \gset
SELECT outbox.tcc_try('s', :'branch', '{}'), outbox.vote(:'branch', true), outbox.decide(:'global', 'commit')  --> apply||commit
SELECT outbox.tcc_confirm('s', :'branch', '{}'), outbox.reply(payload) FROM outbox.consume('s')  --> apply|
SELECT outbox.tcc_try('s', 'b', '{}'), outbox.tcc_reject('s', 'b'), outbox.tcc_cancel('s', 'b', '{}')  --> apply||repeat
SELECT outbox.define_saga('g', '[{"name": "a", "action": {"topic": "t"}}, {"name": "b", "action": {"function": "public.echo"}}]')
SELECT outbox.start_saga('g', 'k', '{}') AS saga \gset
SELECT outbox.saga_enter('s', payload), outbox.saga_leave('s', payload, true) FROM outbox.consume('s')  --> apply|
SELECT outbox.saga_reply('unknown', true)
SELECT outbox.define_saga('h', '[{"name": "a", "action": {"topic": "u"}, "timeout": "1 microsecond", "attempts": 1}]')
SELECT outbox.start_saga('h', 'k', '{}') AS stuck \gset
SELECT outbox.cancel_saga(outbox.start_saga('g', 'other', '{}'), 'why not')
SELECT outbox.set_retention('s', '1 microsecond'), outbox.set_event_retention('1 microsecond')
CALL outbox.maintain(); CALL outbox.maintain('1ms'); CALL outbox.maintain()
SELECT state FROM outbox.saga_status(:'saga')  --> completed
SELECT outbox.resume_saga(:'stuck', 'skip', 'why not')
SELECT outbox.erase_saga(:'saga', 'why not')
SELECT outbox.define_saga('w', '[{"name": "a", "await": "yes"}]'), outbox.start_saga('w', 'k', '{}')
SELECT outbox.signal_saga('w', 'k', 'yes')  --> t
SELECT state FROM outbox.lookup('s', 'k')  -->
SELECT outbox.unsubscribe('s')
SQL

my @functions = grep { !/^_/ } split /\n/, sql($node, q{SELECT proname FROM pg_proc WHERE pronamespace = 'outbox'::regnamespace});
my @views     = grep { !/^_/ } split /\n/, sql($node, q{SELECT viewname FROM pg_views WHERE schemaname = 'outbox'});

# The portable edition skips the lines about what it lacks.
my %has = map { $_ => 1 } @functions;
$story = join "\n", grep { !/:'gid'/ && !grep { !$has{$_} } /\boutbox\.(\w+)\(/g } split /\n/, $story if is_portable();
is(join(' ', grep { $story !~ /\boutbox\.$_\(/ } @functions), '', 'the story calls every function');

for my $line (split(/\n/, $story), map { "SELECT * FROM outbox.$_" } @views)
{
	my ($statement, $expected) = split /  --> ?/, $line, -1;
	my $output = $tenant->query($statement) =~ tr/\n/ /r;

	is($tenant->messages . $output, $expected // $output, $statement);
}
is($tenant->sqlstate('SELECT pg_catalog.lastval()'), '55000', 'no call has touched lastval()') unless is_portable();
$tenant->quit;

done_testing();
