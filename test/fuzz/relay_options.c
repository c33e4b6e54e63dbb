/*
 * relay_options.c
 *	  libFuzzer target: the values of the relay's flags.
 */
#include <assert.h>

#include "harness.h"
#include "relay/settings.c" /* NOLINT(bugprone-suspicious-include) */

static void
parse_as_duration(char *text)
{
	int ms = parse_duration("--lease", text, 500);

	assert(ms >= 500 && ms <= MAX_DURATION_MS);
}

static void
parse_as_count(char *text)
{
	int count = parse_count("--lanes", text, 100);

	assert(count >= 1 && count <= 100);
}

static void
parse_as_topics(char *text)
{
	char *array = topics_as_array("--topics", text);

	assert(array[0] == '{');
	free(array);
}

static void
parse_as_address(char *text)
{
	check_listen("--listen", text);
}

static void
parse_as_conninfo(char *text)
{
	conninfo_check("--database", text);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	(void) is_accepted(parse_as_duration, data, size);
	(void) is_accepted(parse_as_count, data, size);
	(void) is_accepted(parse_as_topics, data, size);
	(void) is_accepted(parse_as_conninfo, data, size);
	(void) is_accepted(parse_as_address, data, size);
	return 0;
}
