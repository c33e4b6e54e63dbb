/*
 * relay_kafka.c
 *	  libFuzzer target: a file of Kafka properties.
 */
#include <assert.h>
#include <librdkafka/rdkafka.h>
#include <string.h>

#include "harness.h"

/* librdkafka is kept out of it, since a property can make it load a library. */
static rd_kafka_conf_res_t
check_property(const char *name, const char *value)
{
	assert(strpbrk(name, "= \n") == NULL && strchr(value, '\n') == NULL && value[0] != ' ');
	return RD_KAFKA_CONF_OK;
}

#define rd_kafka_conf_set(conf, name, value, error, size) check_property(name, value)
#include "relay/sinks/kafka_properties.c" /* NOLINT(bugprone-suspicious-include) */

static void
parse_as_properties(char *text)
{
	set_properties_from_text(NULL, text);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	(void) is_accepted(parse_as_properties, data, size);
	return 0;
}
