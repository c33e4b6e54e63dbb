/*
 * kafka_properties.h
 *	  librdkafka's configuration: the relay's defaults, and the user's properties.
 */
#ifndef RELAY_KAFKA_PROPERTIES_H
#define RELAY_KAFKA_PROPERTIES_H

#include <librdkafka/rdkafka.h>

#include "relay/sink.h"
#include "relay/url.h"

/* What the name of a topic or a property is made of. */
#define KAFKA_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define KAFKA_ERROR_SIZE 512

/*
 * Sets the defaults, the properties file, and each parameter of the URL that is
 * not marked as used, in that order. Log lines go to a queue. Whatever librdkafka
 * rejects, or would lose events, is a bad_setting().
 */
extern void kafka_read_properties(rd_kafka_conf_t *conf, Url *url, const SinkOptions *options);

/* Whether the property has this value, in the spelling that librdkafka gives it. */
extern bool kafka_property_is(const rd_kafka_conf_t *conf, const char *name, const char *value);

#endif
