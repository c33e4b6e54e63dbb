/*
 * settings.h
 *	  What can be set by a flag, or by the key of the same name in a file.
 */
#ifndef RELAY_SETTINGS_H
#define RELAY_SETTINGS_H

#include "relay/sink.h"

/* One flag or key as it was written. */
typedef struct Setting
{
	struct Setting *next;
	char *key;	 /* with "_", as in a file */
	char *value; /* NULL for a flag that takes none */
	int line;	 /* 0 on the command line */
} Setting;

/* The strings point into the Settings that were applied. */
typedef struct RouteSettings
{
	const char *name;
	const char *database;
	const char *subscription;
	const char *sink;
	const char *topics; /* a list with commas, or NULL */
	const char *start;	/* or NULL */
	int lanes;			/* 0: not given */
	int batch_size;
	int lease_ms;
	int rate; /* 0: no limit */
	SinkOptions sink_options;
} RouteSettings;

typedef struct RelaySettings
{
	const char *config; /* or NULL */
	const char *listen; /* or NULL */
	const char *log_format;
	bool check;
	bool drain;
	bool maintain;

	/* The only route, or the defaults for those of a file. */
	RouteSettings route;
} RelaySettings;

typedef enum SettingScope
{
	SCOPE_COMMAND, /* only on the command line */
	SCOPE_RELAY,   /* also in [relay] */
	SCOPE_ROUTE	   /* also in [route NAME] */
} SettingScope;

typedef enum SettingType
{
	SETTING_SWITCH,
	SETTING_TEXT,
	SETTING_COUNT,
	SETTING_DURATION
} SettingType;

typedef struct SettingDef
{
	const char *flag; /* without its first two dashes */
	const char *key;
	SettingScope scope;
	SettingType type;
	size_t offset; /* in RelaySettings */
	int limit;	   /* the largest count, or the shortest duration in ms */
	void (*check)(const char *what, const char *text);
} SettingDef;

/* Ended by a NULL key. */
extern const SettingDef setting_defs[];

extern const RelaySettings default_settings;

/* Appends a copy to the list. A key that it has already is a bad_setting(). */
extern void setting_add(Setting **list, const char *key, const char *value, int line);
extern Setting *setting_find(Setting *list, const char *key);
extern void setting_free_list(Setting *list);

/* Stores the value. An unknown key, one of a lower scope, or a bad value is a bad_setting(). */
extern void setting_apply(RelaySettings *settings, const Setting *setting, SettingScope scope);

/* The patterns of --topics as an SQL array literal, which the caller frees. */
extern char *topics_as_array(const char *what, const char *list);

/* Splits --listen into a host, which the caller frees, and a port. */
extern char *listen_address(const char *what, const char *text, int *port);

#endif
