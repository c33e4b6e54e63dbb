/*
 * relay.h
 *	  The running relay: its routes, reloading them, and its end.
 */
#ifndef RELAY_RELAY_H
#define RELAY_RELAY_H

#include "relay/settings.h"

/* Loads the settings and, unless they say --check, serves the routes until the relay ends. */
extern ExitCode relay_run(Setting *flags);

#endif
