/*
 * relay_sqs.c
 *	  libFuzzer target: the account, queue and region in an sqs URL.  It connects to nothing.
 */
#include <assert.h>

#include "harness.h"
#include "relay/sinks/sqs.c"			 /* NOLINT(bugprone-suspicious-include) */
#include "relay/sinks/sqs_credentials.c" /* NOLINT(bugprone-suspicious-include) */

static SqsSink sink;

static void
parse_as_queue(char *text)
{
	url_parse(text, &sink.url);
	read_queue(&sink);
	read_region(&sink);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (is_accepted(parse_as_queue, data, size))
		assert(is_printable_ascii(sink.region) && is_printable_ascii(sink.account));
	url_free(&sink.url);
	text_free(&sink.name);
	free(sink.region);
	free(sink.account);
	sink = (SqsSink){0};
	return 0;
}
