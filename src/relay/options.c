/*
 * options.c
 *	  The command line.
 */
#include "postgres_fe.h"

#include "relay/options.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>

#include "relay/connection.h"
#include "relay/registry.h"
#include "relay/secret.h"
#include "relay/url.h"

#define MAX_DURATION_MS 3600000

static const char help[] =
	"outbox-relay carries the events of a subscription to another system.\n"
	"\n"
	"Usage:\n"
	"  outbox-relay [--database CONNINFO] --subscription NAME --sink URL [OPTION]...\n"
	"  outbox-relay [--database CONNINFO] --maintain [--drain]\n"
	"\n"
	"Options:\n"
	"  -d, --database CONNINFO   name, URL or connection string (default: PGDATABASE etc.)\n"
	"  -s, --subscription NAME   the subscription to deliver\n"
	"      --sink URL            stdout, http(s)://, postgresql://, kafka://, amqp(s)://,\n"
	"                            nats://, redis:// or sqs://\n"
	"      --topics PATTERN,...  create the subscription if it is missing\n"
	"      --lanes N             with this many lanes (default: 1)\n"
	"      --drain               exit once nothing is due\n"
	"      --maintain            also run outbox.maintain(): sagas, timeouts, purging\n"
	"      --batch-size N        events in one lease (default: 1000)\n"
	"      --lease DURATION      how long a dead relay keeps its events (default: 30s)\n"
	"      --timeout DURATION    how long the sink may take to answer (default: 30s)\n"
	"      --concurrency N       events in flight at once (default: 32 for HTTP)\n"
	"  -V, --version             show the version and the sinks built in\n"
	"  -h, --help                show this help\n"
	"\n"
	"Environment (each also as NAME_FILE, which names a file that holds the value):\n"
	"  OUTBOX_SINK                   the sink's URL, when --sink is not given\n"
	"  OUTBOX_WEBHOOK_SECRET         sign HTTP requests with this whsec_ secret\n"
	"  OUTBOX_WEBHOOK_AUTHORIZATION  the Authorization header of HTTP requests\n"
	"  OUTBOX_KAFKA_PASSWORD, OUTBOX_KAFKA_PROPERTIES, OUTBOX_AMQP_PASSWORD,\n"
	"  OUTBOX_NATS_PASSWORD, OUTBOX_NATS_TOKEN, OUTBOX_REDIS_PASSWORD,\n"
	"  AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN\n"
	"                                what the brokers' sinks log in with\n"
	"\n"
	"Examples:\n"
	"  outbox-relay -d shop -s audit --topics '*' --sink stdout --drain\n"
	"  outbox-relay -d shop -s billing --sink https://billing.example.com/events\n"
	"  outbox-relay -d shop -s warehouse --sink postgresql://db2/warehouse --maintain\n"
	"  outbox-relay -d shop -s stream --sink 'kafka://k1:9092?topic=outbox.event.{topic}'\n"
	"\n"
	"Exit status:\n"
	"  0  drained, or stopped by a signal    3  database, subscription or privilege\n"
	"  1  internal error                     4  the sink cannot work as it is set up\n"
	"  2  bad flag, URL or secret            5  --drain was stopped before it was done\n";

enum
{
	FLAG_SINK = UCHAR_MAX + 1,
	FLAG_TOPICS,
	FLAG_LANES,
	FLAG_DRAIN,
	FLAG_MAINTAIN,
	FLAG_BATCH_SIZE,
	FLAG_LEASE,
	FLAG_TIMEOUT,
	FLAG_CONCURRENCY
};

static const struct option flags[] = {
	{"database", required_argument, NULL, 'd'},
	{"subscription", required_argument, NULL, 's'},
	{"sink", required_argument, NULL, FLAG_SINK},
	{"topics", required_argument, NULL, FLAG_TOPICS},
	{"lanes", required_argument, NULL, FLAG_LANES},
	{"drain", no_argument, NULL, FLAG_DRAIN},
	{"maintain", no_argument, NULL, FLAG_MAINTAIN},
	{"batch-size", required_argument, NULL, FLAG_BATCH_SIZE},
	{"lease", required_argument, NULL, FLAG_LEASE},
	{"timeout", required_argument, NULL, FLAG_TIMEOUT},
	{"concurrency", required_argument, NULL, FLAG_CONCURRENCY},
	{"version", no_argument, NULL, 'V'},
	{"help", no_argument, NULL, 'h'},
	{0},
};

static Options options = {
	.database = "",
	.batch_size = 1000,
	.lease_ms = 30000,
	.sink_options.timeout_ms = 30000,
};

static _Noreturn void
print_and_exit(const char *text)
{
	exit(fputs(text, stdout) < 0 || fflush(stdout) != 0 ? EXIT_INTERNAL : EXIT_DONE);
}

static _Noreturn void
print_version(void)
{
	static StringInfoData text;

	appendStringInfoString(&text, "outbox-relay " OUTBOX_VERSION "\nsinks:");
	registry_append_names(&text);
	appendStringInfoChar(&text, '\n');
	print_and_exit(text.data);
}

static int
parse_count(const char *flag, const char *text, long max)
{
	long count;

	if (!parse_integer(text, 1, max, &count))
		bad_setting("%s must be a number from 1 to %ld, not \"%s\"", flag, max, text);
	return (int) count;
}

static int
parse_duration(const char *flag, const char *text, int min_ms)
{
	static const struct
	{
		const char *name;
		int ms;
	} units[] = {{"ms", 1}, {"", 1000}, {"s", 1000}, {"m", 60000}, {"min", 60000}, {"h", 3600000}};
	char *unit;
	double amount = strtod(text, &unit);

	unit += strspn(unit, " ");
	for (size_t i = 0; i < lengthof(units); i++)
	{
		double ms = amount * units[i].ms;

		if (strcasecmp(unit, units[i].name) == 0 && ms >= min_ms && ms <= MAX_DURATION_MS)
			return (int) ms;
	}
	bad_setting("%s must be a duration from %dms to 1h, such as 30s or 2min, not \"%s\"",
		  flag, min_ms, text);
}

/* A repeated flag adds to the list. */
static void
add_topics(const char *list)
{
	static StringInfoData array;

	do
	{
		size_t length;
		char *pattern;

		list += strspn(list, " \t");
		length = strcspn(list, ",");
		pattern = pnstrdup(list, length);
		list += length;
		while (length > 0 && isblank((unsigned char) pattern[length - 1]))
			pattern[--length] = '\0';
		if (length == 0)
			bad_setting("--topics holds an empty pattern");
		text_append_array_element(&array, pattern);
		free(pattern);
	} while (*list++ == ',');
	options.topics = array.data;
}

/* Any argument may hold a password, so this shows a flag without its value. */
static _Noreturn void
reject_flag(int result, const char *argument)
{
	if (result == ':')
		bad_setting("%s needs a value", argument);
	if (optopt > 0 && optopt <= UCHAR_MAX && strchr("hV", optopt) == NULL)
		bad_setting("unknown flag -%c; see --help", optopt);
	bad_setting(optopt ? "%.*s takes no value" : "unknown flag %.*s; see --help",
		  (int) strcspn(argument, "="), argument);
}

static void
apply_flag(int flag, const char *value, const char *argument)
{
	switch (flag)
	{
		case 'd':
			options.database = value;
			break;
		case 's':
			options.subscription = value;
			break;
		case FLAG_SINK:
			if (options.sink != NULL)
				bad_setting("--sink is given twice; run one relay for each sink");
			options.sink = value;
			break;
		case FLAG_TOPICS:
			add_topics(value);
			break;
		case FLAG_LANES:
			options.lanes = parse_count("--lanes", value, INT_MAX);
			break;
		case FLAG_DRAIN:
			options.drain = true;
			break;
		case FLAG_MAINTAIN:
			options.maintain = true;
			break;
		case FLAG_BATCH_SIZE:
			options.batch_size = parse_count("--batch-size", value, 10000);
			break;
		case FLAG_LEASE:
			options.lease_ms = parse_duration("--lease", value, 500);
			break;
		case FLAG_TIMEOUT:
			options.sink_options.timeout_ms = parse_duration("--timeout", value, 100);
			break;
		case FLAG_CONCURRENCY:
			options.sink_options.concurrency = parse_count("--concurrency", value, 10000);
			break;
		case 'V':
			print_version();
		case 'h':
			print_and_exit(help);
		default:
			reject_flag(flag, argument);
	}
}

static void
check_combination(void)
{
	if (options.lanes != 0 && options.topics == NULL)
		bad_setting("--lanes needs --topics: lanes are fixed when a subscription is created");
	if (options.subscription == NULL)
	{
		if (!options.maintain || options.sink != NULL || options.topics != NULL)
			bad_setting("--subscription is required; see --help");
		return;
	}
	if (*options.subscription == '\0')
		bad_setting("--subscription is empty");
	if (options.sink == NULL)
		options.sink = secret_read(&options.sink_options, "OUTBOX_SINK");
	if (options.sink == NULL)
		bad_setting("--sink is required; see --help");
}

const Options *
options_parse(int argc, char **argv)
{
	int flag;

	while ((flag = getopt_long(argc, argv, "+:d:s:Vh", flags, NULL)) != -1)
		apply_flag(flag, optarg, argv[optind - 1]);
	if (optind < argc)
		bad_setting("argument %d is not a flag; quote values that hold spaces or \"*\"",
			  optind);
	check_combination();
	conninfo_check("--database", options.database);
	options.lanes = Max(options.lanes, 1);
	return &options;
}
