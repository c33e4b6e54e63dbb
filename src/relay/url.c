/*
 * url.c
 *	  A broker's URL, its parameters, and {topic} templates.
 */
#include "postgres_fe.h"

#include "relay/url.h"

#include <ctype.h>

#include "relay/log.h"

#define TOPIC_PLACEHOLDER "{topic}"
#define BAD_ESCAPE "a \"%\" must be followed by two hexadecimal digits, other than 00"

bool
parse_integer(const char *text, long min, long max, long *result)
{
	char *end;

	errno = 0;
	*result = strtol(text, &end, 10);
	return errno == 0 && end != text && *end == '\0' && *result >= min && *result <= max;
}

bool
parse_boolean(const char *text, bool *result)
{
	static const char *const words[] = {"false", "true", "off", "on", "no", "yes", "0", "1"};

	for (size_t i = 0; i < lengthof(words); i++)
	{
		*result = i % 2 == 1;
		if (strcasecmp(text, words[i]) == 0)
			return true;
	}
	return false;
}

/* Ends the text at the first separator, and returns what followed, or NULL. */
static char *
split(char *text, char separator)
{
	char *found = strchr(text, separator);

	if (found == NULL)
		return NULL;
	*found = '\0';
	return found + 1;
}

/* Stores a decoded copy, also when it returns false. */
static bool
decode(const char *text, char **result)
{
	char *out = *result = pg_malloc0(strlen(text) + 1);

	while (*text != '\0')
	{
		if (*text != '%')
			*out = *text++;
		else if (isxdigit((unsigned char) text[1]) && isxdigit((unsigned char) text[2]))
		{
			char digits[] = {text[1], text[2], '\0'};

			*out = (char) strtol(digits, NULL, 16);
			text += 3;
		}
		if (*out++ == '\0')
			return false;
	}
	return true;
}

static const char *
parse_host(char *text, UrlHost *host)
{
	bool bracketed = *text == '[';
	char *port;
	long number = 0;

	if (bracketed)
	{
		port = split(++text, ']');
		if (port == NULL || (*port != '\0' && *port != ':'))
			return "an IPv6 address must be written as [address] or [address]:port";
		port = split(port, ':');
	}
	else
		port = split(text, ':');

	if (*text == '\0')
		return "a host is missing";
	for (const char *at = text; *at != '\0'; at++)
	{
		if (!is_plain_in_url((unsigned char) *at) && !(bracketed && *at == ':'))
			return "a host holds a character that no host name has";
	}
	if (port != NULL && !(isdigit((unsigned char) *port) && parse_integer(port, 1, 65535, &number)))
		return "a port must be a number from 1 to 65535; "
			   "in a password, write \"?\" as %3F";
	*host = (UrlHost){pg_strdup(text), (int) number};
	return NULL;
}

static const char *
parse_authority(char *text, Url *url)
{
	char *at_sign = strrchr(text, '@');

	if (at_sign != NULL)
	{
		char *password;

		*at_sign = '\0';
		password = split(text, ':');
		if (!decode(text, &url->user) || (password && !decode(password, &url->password)))
			return BAD_ESCAPE;
		text = at_sign + 1;
	}

	url->host_list = pg_strdup(text);
	while (text != NULL)
	{
		char *rest = split(text, ',');
		UrlHost host;
		const char *problem = parse_host(text, &host);

		if (problem != NULL)
			return problem;
		url->hosts = pg_realloc(url->hosts, (size_t) (url->host_count + 1) * sizeof(UrlHost));
		url->hosts[url->host_count++] = host;
		text = rest;
	}
	return NULL;
}

static const char *
parse_parameter(char *text, Url *url)
{
	char *value = split(text, '=');
	UrlParameter *parameter;

	if (value == NULL || *text == '\0')
		return "a parameter must be written as name=value";
	url->parameters =
		pg_realloc(url->parameters, (size_t) (url->parameter_count + 1) * sizeof(UrlParameter));
	parameter = &url->parameters[url->parameter_count++];
	*parameter = (UrlParameter){0};
	if (!decode(text, &parameter->name) || !decode(value, &parameter->value))
		return BAD_ESCAPE;

	for (const UrlParameter *earlier = url->parameters; earlier < parameter; earlier++)
	{
		if (strcmp(earlier->name, parameter->name) == 0)
			return "a parameter is given twice";
	}
	return NULL;
}

static const char *
parse_in_place(char *text, Url *url)
{
	char *authority = split(text, ':');
	char *query;
	char *path;
	const char *problem;

	if (authority == NULL || strncmp(authority, "//", 2) != 0)
		return "it must begin with scheme://";
	authority += 2;
	if (strchr(authority, '#') != NULL)
		return "write \"#\" as %23";
	for (char *at = text; *at != '\0'; at++)
		*at = (char) tolower((unsigned char) *at);
	url->scheme = pg_strdup(text);

	query = split(authority, '?');
	path = split(authority, '/');

	/* What was taken for a host and port may be a user and a part of a password. */
	if (path != NULL && strchr(path, '@') != NULL)
		return "in a password, write \"/\" as %2F; in a path, write \"@\" as %40";
	problem = parse_authority(authority, url);
	if (problem == NULL && !decode(path ? path : "", &url->path))
		problem = BAD_ESCAPE;
	while (problem == NULL && query != NULL)
	{
		char *rest = split(query, '&');

		if (*query != '\0')
			problem = parse_parameter(query, url);
		query = rest;
	}
	return problem;
}

const char *
url_try_parse(const char *text, Url *url)
{
	char *copy = pg_strdup(text);
	const char *problem;

	*url = (Url){0};
	problem = parse_in_place(copy, url);
	free(copy);
	return problem;
}

void
url_parse(const char *text, Url *url)
{
	const char *problem = url_try_parse(text, url);

	if (problem != NULL)
		bad_setting("invalid --sink URL: %s", problem);
	log_hide(url->password);
}

void
url_free(Url *url)
{
	for (int i = 0; i < url->host_count; i++)
		free(url->hosts[i].name);
	for (int i = 0; i < url->parameter_count; i++)
	{
		free(url->parameters[i].name);
		free(url->parameters[i].value);
	}
	free(url->scheme);
	free(url->user);
	free(url->password);
	free(url->host_list);
	free(url->hosts);
	free(url->path);
	free(url->parameters);
	*url = (Url){0};
}

const char *
url_parameter(Url *url, const char *name, const char *fallback)
{
	for (int i = 0; i < url->parameter_count; i++)
	{
		if (strcmp(url->parameters[i].name, name) == 0)
		{
			url->parameters[i].used = true;
			return url->parameters[i].value;
		}
	}
	return fallback;
}

long
url_integer(Url *url, const char *name, long fallback, long min, long max)
{
	const char *text = url_parameter(url, name, NULL);
	long result = fallback;

	if (text != NULL && !parse_integer(text, min, max, &result))
		bad_setting("--sink parameter \"%s\" must be a number from %ld to %ld", name, min,
					max);
	return result;
}

bool
url_boolean(Url *url, const char *name, bool fallback)
{
	const char *text = url_parameter(url, name, NULL);
	bool result = fallback;

	if (text != NULL && !parse_boolean(text, &result))
		bad_setting("--sink parameter \"%s\" must be true or false", name);
	return result;
}

const char *
url_template(Url *url, const char *name)
{
	const char *template = url_parameter(url, name, TOPIC_PLACEHOLDER);
	StringInfoData sample = {0};
	bool is_valid;

	/* A misspelt placeholder would send every event to one wrong place. */
	is_valid = *template != '\0' && !strpbrk(template_expand(&sample, template, ""), "{}");
	text_free(&sample);
	if (!is_valid)
		bad_setting("--sink parameter \"%s\" must be a name, with no braces but those of {topic}", name);
	return template;
}

void
url_check_all_used(const Url *url)
{
	for (int i = 0; i < url->parameter_count; i++)
	{
		if (!url->parameters[i].used)
			bad_setting("the %s sink has no parameter \"%s\"", url->scheme,
						url->parameters[i].name);
	}
}

bool
template_has_topic(const char *template)
{
	return strstr(template, TOPIC_PLACEHOLDER) != NULL;
}

const char *
template_expand(StringInfo buffer, const char *template, const char *topic)
{
	const char *placeholder;

	text_reset(buffer);
	while ((placeholder = strstr(template, TOPIC_PLACEHOLDER)) != NULL)
	{
		appendBinaryStringInfo(buffer, template, (size_t) (placeholder - template));
		appendStringInfoString(buffer, topic);
		template = placeholder + strlen(TOPIC_PLACEHOLDER);
	}
	appendStringInfoString(buffer, template);
	return buffer->data;
}
