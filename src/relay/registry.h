/*
 * registry.h
 *	  Which sinks there are, and which of them this build has.
 */
#ifndef RELAY_REGISTRY_H
#define RELAY_REGISTRY_H

#include "relay/text.h"
#include "relay/sink.h"

/* Opens the sink that the URL names, or ends the program. */
extern Sink *registry_open(const char *url, const SinkOptions *options);

/* Appends the names of the sinks that are built in, each after a space. */
extern void registry_append_names(StringInfo buffer);

#endif
