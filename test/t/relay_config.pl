# The configuration file and secret files, as people write them, and --check.

use strict;
use warnings;

use IO::Select        ();
use IO::Socket::INET  ();
use OutboxTest        qw(:all);
use OutboxTest::Relay qw(:all);
use OutboxTest::Sink::Http;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node();
my $hook = OutboxTest::Sink::Http->new;
my $tmp  = PostgreSQL::Test::Utils::tempdir();
my $bom  = "\xef\xbb\xbf";

local @ENV{qw(PGHOST PGPORT PGDATABASE)} = ($node->host, $node->port, 'postgres');

sub relay
{
	my ($flag, %files) = @_;

	for my $name (keys %files)
	{
		unlink "$tmp/$name";
		append_to_file("$tmp/$name", $files{$name});
	}
	return OutboxTest::Process->start([ 'outbox-relay', '--config', "$tmp/ini", $flag ]);
}

my $route = "[route a]\nsink = stdout\n";
my $http  = "[route a]\nsink = @{[ $hook->url ]}\n";
for my $case (
	[ "${route}colour = red",                'ini:3: unknown key "colour"' ],
	[ "${route}batch-size = 1",              'ini:3: unknown key .* has "_"' ],
	[ "${route}secret = hunter2",            'ini:3: .*secret_file' ],
	[ "${route}\r\n\r\nsink = stdout",       'ini:5: sink is given twice, first on line 2' ],
	[ "${route}sink_file = x",               'ini:3: sink and sink_file' ],
	[ "$route\[route  a ]",                  'ini:3: .route a. is given twice, first on line 1' ],
	[ "[relay]\n$route\[relay]",             'ini:4: .relay. is given twice' ],
	[ "$route\[routes b]",                   'ini:3: unknown section' ],
	[ "$route\[route]",                      'ini:3: unknown section' ],
	[ "$route\[route b",                     'ini:3: a section must be' ],
	[ "$route\[route b]",                    'ini:3: the route has no sink' ],
	[ "rate = 1\n$route",                    'ini:1: a key must follow' ],
	[ "${route}  hunter2",                   'ini:3: a line must be' ],
	[ "${route}topics =\xc2\xa0t",           'ini:3: .*no-break space' ],
	[ "${route}database = postgresql://me:hunter2/x\@h", 'ini:3: invalid database: bad port' ],
	[ "${route}rate = fast",                 'ini:3: rate must be a number' ],
	[ "${route}reply = maybe",               'ini:3: reply must be true or false' ],
	[ "${route}listen = 127.0.0.1:1",        'ini:3: listen belongs in .relay.' ],
	[ "${route}lanes = 2",                   'ini:3: lanes needs topics' ],
	[ "[relay]\nconfig = x\n$route",         'ini:2: config belongs on the command line' ],
	[ "$route\[route b]\nsubscription = a",  'ini:3: route "a" has the subscription "a" too' ],
	[ "$route\[route b]\nsink = ftp://x",    'ini:3: unknown --sink' ],
	[ "${route}topics = " . 'x' x 9000,      'ini:3: a line has at most' ],
	[ "# nothing\n",                         'has no .route NAME.' ],
	[ join("\0", split //, $route),          'UTF-16' ],
	[ "${route}database =",                  'ini:3: database is empty' ],
	[ "$route\[route \"a\"]",                'ini:3: .route a. is given twice' ],
	[ "${http}token_file = secret",          'ini:3: .*no use for token_file', 'hunter2' ],
	[ "${http}secret_file = absent",         'ini:1: could not read secret_file' ],
	[ "${http}secret_file = secret",         'on one line',      "whsec_AAAAAAAA\nhunter2A\n" ],
	[ "${http}authorization_file = secret",  'must be one line', "Bearer hunter2\nmore\n" ],
	[ "${http}authorization_file = secret",  'is empty',         "$bom \r\n" ])
{
	my ($text, $pattern, $secret) = @$case;
	my $relay = relay('--check', ini => $text, secret => $secret // '');

	ends_with_one_line($relay, 2, $pattern, $pattern);
	unlike($relay->messages, qr/hunter2/, 'and no secret is shown') if ($text . ($secret // '')) =~ /hunter2/;
}

my $socket = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 5) or die "cannot listen: $!";
my $there  = '127.0.0.1:' . $socket->sockport;
my $relay  = relay('--check',
	ini => "[relay]\ndatabase = postgresql://$there\nlisten = $there\n[route a]\nsink = postgresql://$there\n[route b]\nsink = http://$there");
is($relay->finish . $relay->messages, '0', '--check accepts a good file');
ok(!IO::Select->new($socket)->can_read(0), 'and connects to nothing');

my $name  = 'a long name that inih would cut short: ' . 'n' x 50;
my $query = 'q=a;b' . 'x' x 500;
my $clean = "[relay]\nauthorization_file = secret\n[route $name]\ntopics = t\nsink = @{[ $hook->url ]}?$query\n";
my %forms = (
	'as it should be'  => [ $clean,                                      "Bearer abc\n" ],
	'CRLF and a BOM'   => [ $bom . $clean =~ s/\n/\r\n/gr,               "${bom}Bearer abc\r\n" ],
	'CR'               => [ $clean =~ tr/\n/\r/r,                        "Bearer abc\r" ],
	'spaces and tabs'  => [ $clean =~ s/^(.*)$/ \t$1 \t/mgr,             " Bearer abc \n\n" ],
	'comments'         => [ "; one\n# two\n" . $clean =~ s/\n/ # x\n/gr, 'Bearer abc' ],
	'quotes'           => [ $clean =~ s/ = (.*)/="$1" ; x/gr,            'Bearer abc' ],
	'[relay] comes last' => [ $clean =~ s/(.*?)(\[route.*)/$2$1/sr,      'Bearer abc' ]);
for my $form (sort keys %forms)
{
	$hook->forget_requests;
	publish_series($node, 't', 1);
	$relay = relay('--drain', ini => $forms{$form}[0], secret => $forms{$form}[1]);
	is($relay->finish . $relay->messages . join('', map { " $_->{path} $_->{headers}{authorization}" } $hook->requests),
		"0 /hook?$query Bearer abc", $form);
}
is(sql($node, 'SELECT name, topics FROM outbox.subscriptions'), "$name|{t}", 'all of them name the same subscription');

done_testing();
