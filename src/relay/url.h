/*
 * url.h
 *	  A broker's URL, its parameters, and {topic} templates.
 *
 *		scheme://[user[:password]@]host[:port][,host[:port]...][/path][?name=value&...]
 *
 * General URL parsers refuse the list of hosts. libcurl and libpq parse their
 * own URLs.
 */
#ifndef RELAY_URL_H
#define RELAY_URL_H

#include "relay/text.h"

typedef struct UrlHost
{
	char *name; /* an IPv6 address is without its brackets */
	int port;	/* 0 if none was given */
} UrlHost;

typedef struct UrlParameter
{
	char *name;
	char *value;
	bool used;
} UrlParameter;

/* Everything but host_list is percent-decoded. A "+" is a plus sign. */
typedef struct Url
{
	char *scheme;	 /* in lower case */
	char *user;		 /* or NULL */
	char *password;	 /* or NULL */
	char *host_list; /* as written */
	UrlHost *hosts;	 /* at least one */
	int host_count;
	char *path; /* without its first slash; may be empty */
	UrlParameter *parameters;
	int parameter_count;
} Url;

/* Returns NULL, or what is wrong, quoting nothing. Call url_free() either way. */
extern const char *url_try_parse(const char *text, Url *url);
extern void url_free(Url *url);

/* The functions below call bad_setting() on bad input. */

/* Also hides the password from the log. */
extern void url_parse(const char *text, Url *url);

/* These mark the parameter as used. */
extern const char *url_parameter(Url *url, const char *name, const char *fallback);
extern long url_integer(Url *url, const char *name, long fallback, long min, long max);
extern bool url_boolean(Url *url, const char *name, bool fallback);

/* A parameter that may hold {topic}, which is also its default. */
extern const char *url_template(Url *url, const char *name);

/* Refuses any parameter that is not marked as used. */
extern void url_check_all_used(const Url *url);

/* Whether the name that the template gives depends on the event. */
extern bool template_has_topic(const char *template);

/* Replaces the buffer's contents with the template for this topic; returns them. */
extern const char *template_expand(StringInfo buffer, const char *template, const char *topic);

/* Reads a decimal number that is the whole text and lies within the bounds. */
extern bool parse_integer(const char *text, long min, long max, long *result);

/* Reads true, on, yes or 1, or their opposites, in any letter case. */
extern bool parse_boolean(const char *text, bool *result);

#endif
