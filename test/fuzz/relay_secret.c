/*
 * relay_secret.c
 *	  libFuzzer target: lists of webhook secrets.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "relay/signature.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = pnstrdup((const char *) data, size);
	Signer *signer = signer_create(text);

	if (signer != NULL)
	{
		Event event = {.id = "id", .body = "{}", .body_length = 2};
		StringInfoData header = {0};

		text_reset(&header);
		signer_sign(signer, &event, "0", &header);
		assert(strncmp(header.data, "v1,", 3) == 0 && strpbrk(header.data, "\r\n") == NULL);
		text_free(&header);
	}
	signer_destroy(signer);
	free(text);
	return 0;
}
