/*
 * options.c
 *	  The command line.
 */
#include "postgres_fe.h"

#include "relay/options.h"

#include <getopt.h>
#include <limits.h>

#include "relay/registry.h"

/* getopt_long() gives a flag as this plus its place in setting_defs. */
#define FIRST_SETTING (UCHAR_MAX + 1)

static const char help[] =
	"outbox-relay carries the events of subscriptions to other systems.\n"
	"\n"
	"Usage:\n"
	"  outbox-relay [--database CONNINFO] --subscription NAME --sink URL [OPTION]...\n"
	"  outbox-relay --config FILE [OPTION]...\n"
	"  outbox-relay [--database CONNINFO] --maintain [--drain]\n"
	"\n"
	"Options:\n"
	"  -d, --database CONNINFO   name, URL or connection string (default: PGDATABASE etc.)\n"
	"  -s, --subscription NAME   the subscription to deliver\n"
	"      --sink URL            stdout, http(s)://, postgresql://, kafka://, amqp(s)://,\n"
	"                            nats://, redis:// or sqs://\n"
	"      --topics PATTERN,...  create the subscription if it is missing\n"
	"      --lanes N             with this many lanes (default: 1)\n"
	"      --start earliest|now  from this point on (default: earliest)\n"
	"      --drain               exit once nothing is due\n"
	"      --maintain            also run outbox.maintain(): sagas, timeouts, purging\n"
	"      --batch-size N        events in one lease (default: 1000)\n"
	"      --lease DURATION      how long a dead relay keeps its events (default: 30s)\n"
	"      --timeout DURATION    how long the sink may take to answer (default: 30s)\n"
	"      --concurrency N       events in flight at once (default: 32 for HTTP)\n"
	"      --rate N              at most this many events a second\n"
	"      --reply               answer saga and TCC commands with the HTTP response\n"
	"      --config FILE         serve every [route NAME] in this file; SIGHUP rereads it\n"
	"      --check               check flags, file and secrets, and connect to nothing\n"
	"      --listen HOST:PORT    serve /healthz, /readyz and /metrics\n"
	"      --log-format FORMAT   text or json (default: text)\n"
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
	"  outbox-relay --config /etc/outbox-relay/relay.ini --listen 127.0.0.1:9187\n"
	"\n"
	"Exit status:\n"
	"  0  drained, or stopped by a signal    4  the sink cannot work as it is set up\n"
	"  1  internal error                     5  --drain was stopped before it was done\n"
	"  2  bad flag, file, URL or secret      6  --drain left events that failed\n"
	"  3  database, subscription or privilege\n";

static _Noreturn void
print_and_exit(const char *text)
{
	exit(fputs(text, stdout) < 0 || fflush(stdout) != 0 ? EXIT_INTERNAL : EXIT_DONE);
}

static _Noreturn void
print_version(void)
{
	static StringInfoData text;

	text_reset(&text);
	appendStringInfoString(&text, "outbox-relay " OUTBOX_VERSION "\nsinks:");
	registry_append_names(&text);
	appendStringInfoChar(&text, '\n');
	print_and_exit(text.data);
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

static struct option *
list_flags(void)
{
	struct option *flags;
	int count = 0;

	while (setting_defs[count].key != NULL)
		count++;
	flags = pg_malloc0((count + 3) * sizeof(struct option));
	for (int i = 0; i < count; i++)
		flags[i] =
			(struct option){setting_defs[i].flag, setting_defs[i].type != SETTING_SWITCH, NULL, FIRST_SETTING + i};
	flags[count] = (struct option){"version", no_argument, NULL, 'V'};
	flags[count + 1] = (struct option){"help", no_argument, NULL, 'h'};
	return flags;
}

static void
add_flag(Setting **list, const char *key, const char *value)
{
	Setting *earlier = setting_find(*list, key);

	/* A repeated --topics adds to the list. */
	if (earlier != NULL && strcmp(key, "topics") == 0)
	{
		char *both = psprintf("%s,%s", earlier->value, value);

		free(earlier->value);
		earlier->value = both;
	}
	else
		setting_add(list, key, value, 0);
}

Setting *
options_parse(int argc, char **argv)
{
	struct option *flags = list_flags();
	Setting *list = NULL;
	int flag;

	while ((flag = getopt_long(argc, argv, "+:d:s:Vh", flags, NULL)) != -1)
	{
		if (flag == 'V')
			print_version();
		else if (flag == 'h')
			print_and_exit(help);
		else if (flag == 'd' || flag == 's')
			add_flag(&list, flag == 'd' ? "database" : "subscription", optarg);
		else if (flag >= FIRST_SETTING)
			add_flag(&list, setting_defs[flag - FIRST_SETTING].key, optarg);
		else
			reject_flag(flag, argv[optind - 1]);
	}
	if (optind < argc)
		bad_setting("argument %d is not a flag; quote values that hold spaces or \"*\"", optind);
	free(flags);
	return list;
}
