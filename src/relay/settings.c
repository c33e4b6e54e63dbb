/*
 * settings.c
 *	  What can be set by a flag, or by the key of the same name in a file.
 */
#include "postgres_fe.h"

#include "relay/settings.h"

#include <ctype.h>
#include <limits.h>

#include "relay/connection.h"
#include "relay/secret.h"
#include "relay/url.h"

#define MAX_DURATION_MS 3600000

static void
check_not_empty(const char *what, const char *text)
{
	if (*text == '\0')
		bad_setting("%s is empty", what);
}

static void
check_topics(const char *what, const char *list)
{
	free(topics_as_array(what, list));
}

static void
check_listen(const char *what, const char *text)
{
	int port;

	free(listen_address(what, text, &port));
}

static void
check_start(const char *what, const char *text)
{
	if (strcmp(text, "earliest") != 0 && strcmp(text, "now") != 0)
		bad_setting("%s must be earliest or now, not \"%s\"", what, text);
}

static void
check_log_format(const char *what, const char *text)
{
	if (strcmp(text, "text") != 0 && strcmp(text, "json") != 0)
		bad_setting("%s must be text or json, not \"%s\"", what, text);
}

#define AT(field) offsetof(RelaySettings, field)

const SettingDef setting_defs[] = {
	{"config", "config", SCOPE_COMMAND, SETTING_TEXT, AT(config), 0, check_not_empty},
	{"check", "check", SCOPE_COMMAND, SETTING_SWITCH, AT(check)},
	{"listen", "listen", SCOPE_RELAY, SETTING_TEXT, AT(listen), 0, check_listen},
	{"log-format", "log_format", SCOPE_RELAY, SETTING_TEXT, AT(log_format), 0, check_log_format},
	{"drain", "drain", SCOPE_RELAY, SETTING_SWITCH, AT(drain)},
	{"maintain", "maintain", SCOPE_RELAY, SETTING_SWITCH, AT(maintain)},
	{"database", "database", SCOPE_ROUTE, SETTING_TEXT, AT(route.database), 0, conninfo_check},
	{"subscription", "subscription", SCOPE_ROUTE, SETTING_TEXT, AT(route.subscription), 0, check_not_empty},
	{"sink", "sink", SCOPE_ROUTE, SETTING_TEXT, AT(route.sink), 0, check_not_empty},
	{"topics", "topics", SCOPE_ROUTE, SETTING_TEXT, AT(route.topics), 0, check_topics},
	{"start", "start", SCOPE_ROUTE, SETTING_TEXT, AT(route.start), 0, check_start},
	{"lanes", "lanes", SCOPE_ROUTE, SETTING_COUNT, AT(route.lanes), INT_MAX},
	{"batch-size", "batch_size", SCOPE_ROUTE, SETTING_COUNT, AT(route.batch_size), 10000},
	{"lease", "lease", SCOPE_ROUTE, SETTING_DURATION, AT(route.lease_ms), 500},
	{"rate", "rate", SCOPE_ROUTE, SETTING_COUNT, AT(route.rate), 1000000},
	{"timeout", "timeout", SCOPE_ROUTE, SETTING_DURATION, AT(route.sink_options.timeout_ms), 100},
	{"concurrency", "concurrency", SCOPE_ROUTE, SETTING_COUNT, AT(route.sink_options.concurrency), 10000},
	{"reply", "reply", SCOPE_ROUTE, SETTING_SWITCH, AT(route.sink_options.reply)},
	{NULL},
};

const RelaySettings default_settings = {
	.log_format = "text",
	.route = {.database = "", .batch_size = 1000, .lease_ms = 30000, .sink_options.timeout_ms = 30000},
};

static const SettingDef *
find_def(const char *key)
{
	for (const SettingDef *def = setting_defs; def->key != NULL; def++)
	{
		if (strcmp(def->key, key) == 0)
			return def;
	}
	return NULL;
}

Setting *
setting_find(Setting *list, const char *key)
{
	while (list != NULL && strcmp(list->key, key) != 0)
		list = list->next;
	return list;
}

void
setting_add(Setting **list, const char *key, const char *value, int line)
{
	const Setting *earlier = setting_find(*list, key);

	if (earlier != NULL && line == 0)
		bad_setting("--%s is given twice; for several routes, use --config", find_def(key)->flag);
	if (earlier != NULL)
		bad_setting("%s is given twice, first on line %d", key, earlier->line);
	while (*list != NULL)
		list = &(*list)->next;
	*list = pg_malloc(sizeof(Setting));
	**list = (Setting){.key = pg_strdup(key), .value = value ? pg_strdup(value) : NULL, .line = line};
}

void
setting_free_list(Setting *list)
{
	while (list != NULL)
	{
		Setting *next = list->next;

		free(list->key);
		free(list->value);
		free(list);
		list = next;
	}
}

static bool
parse_switch(const char *what, const char *text)
{
	bool value;

	if (!parse_boolean(text, &value))
		bad_setting("%s must be true or false, not \"%s\"", what, text);
	return value;
}

static int
parse_count(const char *what, const char *text, long max)
{
	long count;

	if (!parse_integer(text, 1, max, &count))
		bad_setting("%s must be a number from 1 to %ld, not \"%s\"", what, max, text);
	return (int) count;
}

static int
parse_duration(const char *what, const char *text, int min_ms)
{
	static const struct
	{
		const char *name;
		int ms;
	} units[] = {{"ms", 1}, {"", 1000}, {"s", 1000}, {"m", 60000}, {"min", 60000}, {"h", 3600000}};
	char *unit;
	double amount = strtod(text, &unit);

	unit += strspn(unit, " ");
	for (int i = 0; i < lengthof(units); i++)
	{
		double ms = amount * units[i].ms;

		if (strcasecmp(unit, units[i].name) == 0 && ms >= min_ms && ms <= MAX_DURATION_MS)
			return (int) ms;
	}
	bad_setting("%s must be a duration from %dms to 1h, such as 30s or 2min, not \"%s\"", what, min_ms, text);
}

static void
reject_unknown_key(const char *key)
{
	char *as_file = psprintf("%s_file", key);
	bool is_secret = secret_find_key(as_file) >= 0;

	free(as_file);
	if (is_secret)
		bad_setting("unknown key \"%s\": put the secret in a file, and name that with %s_file", key, key);
	bad_setting("unknown key \"%s\"%s", key, strchr(key, '-') ? ": a key has \"_\" where its flag has \"-\"" : "");
}

void
setting_apply(RelaySettings *settings, const Setting *setting, SettingScope scope)
{
	const SettingDef *def = find_def(setting->key);
	int secret = secret_find_key(setting->key);
	const char *value = setting->value;
	char what[32];
	void *field;

	if (secret >= 0)
	{
		check_not_empty(setting->key, value);
		settings->route.sink_options.secret_files[secret] = value;
		if (strcmp(setting->key, "sink_file") == 0)
			settings->route.sink = NULL;
		return;
	}
	if (def == NULL)
		reject_unknown_key(setting->key);
	if (def->scope < scope)
		bad_setting("%s belongs %s", def->key, def->scope == SCOPE_RELAY ? "in [relay]" : "on the command line");

	(void) snprintf(what, sizeof(what), "%s%s", setting->line ? "" : "--", setting->line ? def->key : def->flag);
	field = (char *) settings + def->offset;
	switch (def->type)
	{
		case SETTING_SWITCH:
			*(bool *) field = value == NULL || parse_switch(what, value);
			break;
		case SETTING_TEXT:
			/* In a file, an empty database is more likely a template's mistake than a wish for libpq's default. */
			if (setting->line != 0)
				check_not_empty(what, value);
			def->check(what, value);
			*(const char **) field = value;
			break;
		case SETTING_COUNT:
			*(int *) field = parse_count(what, value, def->limit);
			break;
		case SETTING_DURATION:
			*(int *) field = parse_duration(what, value, def->limit);
			break;
	}
}

char *
topics_as_array(const char *what, const char *list)
{
	StringInfoData array = {0};

	do
	{
		size_t length;
		char *pattern;

		list += strspn(list, " \t");
		length = strcspn(list, ",");
		if (length == 0)
			bad_setting("%s holds an empty pattern", what);
		pattern = pnstrdup(list, length);
		list += length;
		while (isblank((unsigned char) pattern[length - 1]))
			pattern[--length] = '\0';
		text_append_array_element(&array, pattern);
		free(pattern);
	} while (*list++ == ',');
	return array.data;
}

char *
listen_address(const char *what, const char *text, int *port)
{
	const char *colon = strrchr(text, ':');
	long number;
	bool has_brackets;

	/* There is no default host, so that nothing is served to the network by accident. */
	if (colon == NULL || colon == text || !parse_integer(colon + 1, 1, 65535, &number))
		bad_setting("%s must be HOST:PORT, such as 127.0.0.1:9187, not \"%s\"", what, text);
	*port = (int) number;
	has_brackets = *text == '[' && colon[-1] == ']';
	return has_brackets ? pnstrdup(text + 1, colon - text - 2) : pnstrdup(text, colon - text);
}
