/*
 * config.c
 *	  Turns the flags and the file into routes that are ready to start.
 *
 * A route's own key wins over a flag, and a flag over the key in [relay].
 */
#include "postgres_fe.h"

#include "relay/config.h"

#include "relay/registry.h"
#include "relay/secret.h"

static void
apply_all(Config *config, RelaySettings *settings, Setting *list, SettingScope scope)
{
	for (const Setting *setting = list; setting != NULL; setting = setting->next)
	{
		config->line = setting->line;
		if (strcmp(setting->key, "sink_file") == 0 && setting_find(list, "sink") != NULL)
			bad_setting("sink and sink_file are both given");
		setting_apply(settings, setting, scope);
	}
	config->line = 0;
}

/* As a default for all routes, such a key just passes over those that create no subscription. */
static void
check_needs_topics(Config *config, Setting *own, const char *key)
{
	const Setting *setting = setting_find(own, key);

	if (setting == NULL)
		return;
	config->line = setting->line;
	bad_setting("%s%s needs %stopics: it applies when the subscription is created", setting->line ? "" : "--", key,
				setting->line ? "" : "--");
}

/* A secret under the wrong key would leave the route without a signature or a login, and nobody would know. */
static void
check_secrets_are_used(Config *config, const Setting *own, unsigned int keys_read)
{
	for (const Setting *setting = own; setting != NULL; setting = setting->next)
	{
		int secret = secret_find_key(setting->key);

		if (secret < 0 || (keys_read & 1U << secret) != 0)
			continue;
		config->line = setting->line;
		bad_setting("this route's sink has no use for %s; a webhook takes secret_file and authorization_file",
					setting->key);
	}
}

static void
add_route(Config *config, const RouteSettings *settings, Setting *own)
{
	Route **link = &config->routes;
	Route *route;

	if (settings->topics == NULL)
	{
		check_needs_topics(config, own, "lanes");
		check_needs_topics(config, own, "start");
	}
	for (; *link != NULL; link = &(*link)->next)
	{
		const RouteSettings *other = &(*link)->settings;

		if (strcmp(other->subscription, settings->subscription) == 0 &&
			strcmp(other->database, settings->database) == 0)
			bad_setting("route \"%s\" has the subscription \"%s\" too, so each would get only some of its events",
						other->name, other->subscription);
	}

	(void) secret_take_keys_read();
	route = *link = route_create(settings, config->run_route);
	if (settings->sink == NULL)
		route->settings.sink = route->secret_url = secret_read(&settings->sink_options, "OUTBOX_SINK");
	if (route->settings.sink == NULL)
		bad_setting(config->line ? "the route has no sink" : "--sink is required; see --help");
	if (settings->sink_options.reply && strncasecmp(route->settings.sink, "http", strlen("http")) != 0)
		bad_setting("%sreply needs an http:// or https:// sink", config->line ? "" : "--");
	route->sink = registry_open(route->settings.sink, &route->settings.sink_options);
	route->sink->waiter = route->waiter;
	route->sink->route = route;
	check_secrets_are_used(config, own, secret_take_keys_read());
}

static void
load_command_line(Config *config)
{
	RouteSettings *route = &config->settings.route;

	route->name = route->subscription;
	if (route->subscription != NULL)
		add_route(config, route, config->flags);
	else if (!config->settings.maintain || route->sink != NULL || route->topics != NULL)
		bad_setting("--subscription is required; see --help");
}

static void
load_file(Config *config)
{
	if (config->settings.route.subscription != NULL || config->settings.route.sink != NULL)
		bad_setting("with --config, --subscription and --sink belong in a [route NAME] of the file");
	config_file_read(config->settings.config, &config->sections, &config->line);
	for (const Section *section = config->sections; section != NULL; section = section->next)
	{
		if (section->route == NULL)
			apply_all(config, &config->settings, section->settings, SCOPE_RELAY);
	}
	apply_all(config, &config->settings, config->flags, SCOPE_COMMAND);

	for (const Section *section = config->sections; section != NULL; section = section->next)
	{
		RelaySettings own = config->settings;

		if (section->route == NULL)
			continue;
		apply_all(config, &own, section->settings, SCOPE_ROUTE);
		own.route.name = section->route;
		if (own.route.subscription == NULL)
			own.route.subscription = section->route;
		config->line = section->line;
		add_route(config, &own.route, section->settings);
	}

	/* This also keeps a file that is still being written from ending every route. */
	if (config->routes == NULL && !config->settings.maintain)
		bad_setting("--config \"%s\" has no [route NAME]", config->settings.config);
}

static void
load(void *argument)
{
	Config *config = argument;

	apply_all(config, &config->settings, config->flags, SCOPE_COMMAND);
	if (config->settings.config != NULL)
		load_file(config);
	else
		load_command_line(config);
}

Config *
config_load(Setting *flags, void (*run_route)(void *route), char **problem)
{
	Config *config = pg_malloc(sizeof(Config));
	char *message;

	*config = (Config){.settings = default_settings, .flags = flags, .run_route = run_route};
	message = try_settings(load, config);
	if (message == NULL)
		return config;
	*problem =
		config->line ? psprintf("%s:%d: %s", config->settings.config, config->line, message) : pg_strdup(message);
	free(message);
	config_free(config);
	return NULL;
}

void
config_free(Config *config)
{
	while (config->routes != NULL)
	{
		Route *route = config->routes;

		config->routes = route->next;
		route_destroy(route);
	}
	config_file_free(config->sections);
	free(config);
}
