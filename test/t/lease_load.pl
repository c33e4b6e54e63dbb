# Workers lease, answer and consume at once while the lanes change.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $node = start_node();

# A key is entered in "holder" with its lease and removed with its answer, so a second holder is a unique violation.
sql(
	$node, q{
	CREATE TABLE holder (topic text, key text, PRIMARY KEY (topic, key));
	CREATE TABLE done (n serial, topic text, key text, version bigint);

	CREATE PROCEDURE worker(name text, number int, total int) LANGUAGE plpgsql AS $$
	DECLARE
		batch outbox.message[];
		returned uuid[];
		dice float;
	BEGIN
		PERFORM setseed(number / 10.0);
		WHILE (SELECT count(*) FROM done WHERE topic = name) < total LOOP
			dice := random();
			IF dice < 0.1 THEN
				INSERT INTO done (topic, key, version) SELECT topic, key, version FROM outbox.consume(name, 5);
				COMMIT;
				CONTINUE;
			END IF;
			batch := ARRAY(SELECT m FROM outbox.lease(name, 1 + floor(random() * 8)::int, '1 hour') m);
			INSERT INTO holder SELECT DISTINCT topic, key FROM unnest(batch) ORDER BY 2;
			COMMIT;
			IF batch = '{}' THEN
				PERFORM outbox.wait(name, '10 ms');
				COMMIT;
				CONTINUE;
			END IF;
			returned := CASE
				WHEN dice < 0.3 THEN outbox.nack(batch[1].delivery_id, ARRAY[batch[cardinality(batch)].id], 'no')
				WHEN dice < 0.5 THEN outbox.release(batch[1].delivery_id, ARRAY[batch[1].id])
				ELSE '{}' END;
			PERFORM outbox.ack(batch[1].delivery_id);
			INSERT INTO done (topic, key, version) SELECT topic, key, version FROM unnest(batch) WHERE id <> ALL (returned);
			DELETE FROM holder WHERE topic = name AND key IN (SELECT key FROM unnest(batch));
			COMMIT;
		END LOOP;
	END $$;
});

my $TOTAL = 3000;
sql(
	$node, qq{
	SELECT outbox.subscribe('race', '{race}', backoff => '0');
	SELECT setseed(0.5);
	SELECT count(outbox.publish('race', '1', key, version => version))
	FROM (
		SELECT key, row_number() OVER (PARTITION BY key ORDER BY n) AS version
		FROM (SELECT n, 'k' || floor(30 * random() ^ 3) AS key FROM generate_series(1, $TOTAL) n) keys ORDER BY n) numbered});

my @workers  = map { session($node) } 1 .. 6;
my $operator = session($node);
$workers[$_]->start("CALL worker('race', $_, $TOTAL)") for 0 .. $#workers;
for my $step (1 .. 14)
{
	poll_sql($node, "SELECT count(*) >= $step * $TOTAL / 15 FROM done");
	$operator->query("SELECT outbox.alter_subscription('race', lanes => 1 + $step * 3 % 7)");
}
is(join(' ', map { $_->finish_sqlstate } @workers), join(' ', ('00000') x @workers), 'no key had two holders, and nothing deadlocked');
is( sql(
		$node, q{
		SELECT count(*), count(*) FILTER (WHERE version <> expected)
		FROM (SELECT version, row_number() OVER (PARTITION BY key ORDER BY n) AS expected FROM done) d}),
	"$TOTAL|0",
	'every event was done once, and in the order of its key');
is( sql(
		$node, q{
		SELECT (SELECT count(*) FROM outbox.parked), (SELECT backlog FROM outbox.subscriptions), outbox.open_leases('race')}),
	'0|0|0',
	'nothing is left behind');

done_testing();
