/*
 * options.h
 *	  The command line.
 */
#ifndef RELAY_OPTIONS_H
#define RELAY_OPTIONS_H

#include "relay/sink.h"

typedef struct Options
{
	const char *database;
	const char *subscription; /* NULL: only --maintain */
	const char *sink;
	const char *topics; /* an array literal, or NULL */
	int lanes;
	int batch_size;
	int lease_ms;
	bool drain;
	bool maintain;
	SinkOptions sink_options;
} Options;

/* Ends the program on a bad flag, and after --help or --version. */
extern const Options *options_parse(int argc, char **argv);

#endif
