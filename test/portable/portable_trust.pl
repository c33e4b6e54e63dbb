# The portable edition's internal functions give a role nothing that its grants do not.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $node = start_node();
sql($node, <<'SQL');
CREATE ROLE stranger LOGIN;
CREATE ROLE writer LOGIN;
CREATE SCHEMA own AUTHORIZATION stranger;
CREATE TABLE payment (id int);
SELECT outbox.capture('payment'), outbox.subscribe('x', '{x}');
GRANT INSERT ON payment TO writer;
SQL
my $stranger  = session($node, user => 'stranger');
my $functions = q{pg_proc p WHERE pronamespace = 'outbox'::regnamespace};

is(sql($node, <<"SQL"), '', 'a function that the search_path could mislead is not for others to call');
SELECT proname FROM $functions AND has_function_privilege('stranger', oid, 'EXECUTE') AND prosqlbody IS NULL AND prokind = 'f'
	AND NOT coalesce(proconfig, '{}') && '{"search_path=pg_catalog, pg_temp"}'
SQL
is(sql($node, <<"SQL"), '_capture_publish _capture_truncate _check_captured', 'all but these take the caller first');
SELECT string_agg(proname, ' ' ORDER BY proname) FROM $functions AND prosecdef AND has_function_privilege('stranger', oid, 'EXECUTE')
	AND proargtypes[0] IS DISTINCT FROM 'outbox._caller'::regtype
SQL

my $publish = q{SELECT outbox._publish(%s, 'publish', 't', '1', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)};
my %refusal = (
	'current_user'                                             => '42501',
	q{'portable_owner'}                                        => '23514',
	'NULL'                                                     => '23514',
	q{('{portable_owner}'::outbox._caller[])[1]}               => '23514',
	q{(SELECT current_user::outbox._caller WHERE false)}       => '42501');
is($stranger->sqlstate(sprintf $publish, $_), $refusal{$_}, "a caller of $_ is refused") for sort keys %refusal;
is($stranger->sqlstate($_), '42501', "no caller can be stored: $_")
  for 'CREATE TABLE own.t (c outbox._caller)', 'CREATE TYPE own.t AS (c outbox._caller[])';

# With 'x', 1 or NULL for every other argument.  One that stops at a bad argument has done nothing either.
my @calls = split /\n/, sql($node, <<"SQL");
SELECT format('SELECT outbox.%s(current_user%s)', proname, (
	SELECT string_agg(format(', %L::%s', CASE type::regtype::text WHEN 'text' THEN 'x' WHEN 'integer' THEN '1' WHEN 'boolean' THEN 't'
		WHEN 'interval' THEN '1s' WHEN 'jsonb' THEN '{}' WHEN 'text[]' THEN '{x}' END, type::regtype), '' ORDER BY n)
	FROM unnest(proargtypes) WITH ORDINALITY AS a (type, n) WHERE n > 1))
FROM $functions AND prosecdef AND proargtypes[0] = 'outbox._caller'::regtype AND proname <> '_look_for_receipt'
SQL
cmp_ok(scalar @calls, '>', 30, 'the walk finds the SECURITY DEFINER functions');
is(join("\n", grep { $stranger->sqlstate($_) !~ /^(?:42501|22004|22023)$/ } @calls), '', 'none works for a role with no grant');
sql($node, q{SELECT outbox.receive('c', 'k', '1')});
is($stranger->query(q{SELECT (outbox._look_for_receipt(current_user, 'c', 'k')).was_known}), 'f', 'nor does one tell it of a key');

my $id = sql($node, 'SELECT id FROM outbox.captured_table');
$stranger->query(<<"SQL");
CREATE TABLE own.mine (id int);
CREATE TRIGGER by_hand AFTER INSERT ON own.mine FOR EACH ROW EXECUTE FUNCTION outbox._capture_publish('$id');
SET outbox.captured = '[["insert", "k", null, 1]]';
SQL
is($stranger->sqlstate('INSERT INTO own.mine VALUES (1)'), '55000', "a trigger made by hand cannot use another table's topic");

$stranger->query(<<'SQL');
CREATE TYPE own.colour AS ENUM ('red');
CREATE FUNCTION own.who(own.colour) RETURNS json LANGUAGE sql RETURN to_json(current_user);
CREATE CAST (own.colour AS json) WITH FUNCTION own.who;
SQL
sql($node, q{ALTER TABLE payment ADD colour own.colour DEFAULT 'red'});
sql($node, q{SET outbox.captured = '[["insert", "forged", null, 1]]'; INSERT INTO payment VALUES (1)}, user => 'writer');
is(sql($node, q{SELECT key, payload #>> '{new,colour}' FROM outbox.events}),
	'|writer', "a writer publishes only its row, and a cast does not run as outbox's owner");
$stranger->quit;

done_testing();
