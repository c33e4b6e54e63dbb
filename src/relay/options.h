/*
 * options.h
 *	  The command line.
 */
#ifndef RELAY_OPTIONS_H
#define RELAY_OPTIONS_H

#include "relay/settings.h"

/* The flags, with their values unchecked. Ends the program on an unknown one, and after --help or --version. */
extern Setting *options_parse(int argc, char **argv);

#endif
