# The Kafka sink with format=debezium: rows of an outbox table become the records of Debezium's outbox event router.

use strict;
use warnings;

use OutboxTest         qw(:all);
use OutboxTest::Broker qw(:all);
use OutboxTest::Relay  qw(:all);
use OutboxTest::Sink::Kafka;
use Test::More;

my $kafka = OutboxTest::Sink::Kafka->new(brokers => 1);
my $node  = start_node();
my $url   = $kafka->url . '?format=debezium';
my $case  = 0;

sql($node, qq{
	CREATE TABLE $_->[0] (id uuid, aggregatetype text, aggregateid text NOT NULL, type text NOT NULL, payload $_->[1]);
	SELECT outbox.capture_outbox_table('$_->[0]')}) for [qw(outboxevent jsonb)], [qw(avro bytea)];

# The records for rows with these payloads.
sub records_of
{
	my ($parameters, $payloads, %row) = @_;
	my $name = 'order' . ++$case;

	%row = (table => 'outboxevent', key => '4"2', %row);
	$kafka->server->call(create_topic => "outbox.event.$name", 1);
	subscribe($node, $name, '');
	sql($node, join '',
		map { "INSERT INTO $row{table} VALUES (gen_random_uuid(), '$name', '$row{key}', 'Placed', $_);" } @$payloads);
	drain($node, $name, "$url&$parameters");
	return $kafka->records("outbox.event.$name");
}

sub values_of
{
	my @arguments = @_;

	return [ map { $_->{body} } records_of(@arguments) ];
}

my $object      = q{'{"a": "b"}'};
my $json_schema = '{"type":"string","optional":true,"name":"io.debezium.data.Json","version":1}';
my $no_schemas  = 'key.converter.schemas.enable=false&value.converter.schemas.enable=false';
my $strings     = 'key.converter=org.apache.kafka.connect.storage.StringConverter&value.converter=StringConverter';

my ($record, $empty) = records_of('', [ $object, 'NULL' ]);
is_deeply(
	[ @$record{qw(key body headers)}, $empty->{body} ],
	[
		'{"schema":{"type":"string","optional":false},"payload":"4\"2"}',
		qq({"schema":$json_schema,"payload":) . '"{\"a\": \"b\"}"}',
		{ id => sql($node, 'SELECT id FROM outboxevent WHERE payload IS NOT NULL') },
		qq({"schema":$json_schema,"payload":null})
	],
	'by default: JSON with schemas, and the header id');

($record, $empty) = records_of($no_schemas, [ $object, 'NULL' ]);
is_deeply([ @$record{qw(key body)}, $empty->{body} ], [ '"4\"2"', '"{\"a\": \"b\"}"', 'null' ], 'without schemas');

($record, $empty) = records_of($strings, [ $object, 'NULL' ]);
is_deeply([ @$record{qw(key body)}, $empty->{body} ], [ '4"2', '{"a": "b"}', undef ], 'as plain text');

is_deeply(
	values_of("$no_schemas&table.expand.json.payload=true", [ $object, q{'[1]'}, q{'1'} ]),
	[ '{"a": "b"}', '[1]', '"1"' ],
	'an object or an array is expanded');
is_deeply(values_of('route.tombstone.on.empty.payload=true', ['NULL']), [undef], 'a tombstone');
is_deeply(
	values_of('', [q{'\x00ff'}], table => 'avro'),
	['{"schema":{"type":"bytes","optional":true},"payload":"AP8="}'],
	'bytes in JSON');
is_deeply(values_of('value.converter=io.debezium.converters.BinaryDataConverter', [q{'\x00ff'}], table => 'avro'),
	["\x00\xff"], 'bytes as they are');

($record) = records_of("$strings&table.fields.additional.placement=type:header:eventType,aggregatetype:header",
	[$object], key => '');
is_deeply([ $record->{key}, @{ $record->{headers} }{qw(eventType aggregatetype)} ],
	[ undef, 'Placed', "order$case" ], 'columns in headers, and an empty key');

is_bad_usage($node, $kafka->url . '?format=avro',                         'cloudevents or debezium');
is_bad_usage($node, $kafka->url . '?table.expand.json.payload=true',      'needs format=debezium');
is_bad_usage($node, "$url&table.expand.json.payload=true",                'value.converter.schemas.enable=false');
is_bad_usage($node, "$url&value.converter=AvroConverter",                 'must be JsonConverter');
is_bad_usage($node, "$url&table.fields.additional.placement=type:envelope", 'COLUMN:header');
is_bad_usage($node, "$url&table.fields.additional.placement=extra:header",  'COLUMN:header');

done_testing();
