/*
 * config.h
 *	  Turns the flags and the file into routes that are ready to start.
 */
#ifndef RELAY_CONFIG_H
#define RELAY_CONFIG_H

#include "relay/config_file.h"
#include "relay/route.h"

/* One reading of the settings. It must outlive its routes, whose strings point into it. */
typedef struct Config
{
	RelaySettings settings;
	Route *routes; /* their sinks are open, and have connected to nothing; the caller takes them */
	int users;	   /* for the caller to count */

	Setting *flags;
	Section *sections;
	int line; /* of the file, while something there is being checked */
	void (*run_route)(void *route);
} Config;

/*
 * Reads the file and every secret. On a mistake, returns NULL and sets *problem
 * to a message that says where it is, which the caller frees.
 */
extern Config *config_load(Setting *flags, void (*run_route)(void *route), char **problem);

/* Also destroys the routes that the caller has not taken. */
extern void config_free(Config *config);

#endif
