/*
 * relay_url.c
 *	  libFuzzer target: brokers' URLs and {topic} templates.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "relay/url.h"

static void
parse_as_url(const char *text)
{
	Url url;
	StringInfoData expanded = {0};

	if (url_try_parse(text, &url) == NULL)
	{
		assert(url.host_count > 0);
		for (int i = 0; i < url.host_count; i++)
			assert(url.hosts[i].name[0] != '\0' && url.hosts[i].port <= 65535);
		template_expand(&expanded, url.path, url.scheme);
	}
	text_free(&expanded);
	url_free(&url);
}

/* Any text, once percent-encoded, comes back as it was. */
static void
parse_as_password(const char *text)
{
	Url url;
	StringInfoData written = {0};
	const char *problem;

	text_reset(&written);
	appendStringInfoString(&written, "amqp://user:");
	text_append_percent_encoded(&written, text, is_plain_in_url);
	appendStringInfoString(&written, "@host");
	problem = url_try_parse(written.data, &url);
	assert(problem == NULL && strcmp(url.password, text) == 0);
	text_free(&written);
	url_free(&url);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = pnstrdup((const char *) data, size);

	parse_as_url(text);
	parse_as_password(text);
	free(text);
	return 0;
}
