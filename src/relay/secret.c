/*
 * secret.c
 *	  Secrets from the environment or a file.
 */
#include "relay/secret.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "relay/buffer.h"

#define MAX_SECRET_BYTES 65536

static char *
read_file(const char *variable, const char *path)
{
	FILE *file = fopen(path, "r");
	char contents[MAX_SECRET_BYTES + 1];
	size_t length = file ? fread(contents, 1, sizeof(contents), file) : 0;

	if (file == NULL || ferror(file))
		fatal(EXIT_USAGE, "could not read %s \"%s\": %s", variable, path, strerror(errno));
	(void) fclose(file);
	if (length > MAX_SECRET_BYTES || memchr(contents, '\0', length) != NULL)
		fatal(EXIT_USAGE, "%s \"%s\" must hold text of at most %d bytes", variable, path,
			  MAX_SECRET_BYTES);
	return xstrndup(contents, length);
}

char *
secret_read(const char *name)
{
	char file_variable[128];
	const char *value = getenv(name);
	const char *path;
	char *secret;
	size_t length;

	(void) snprintf(file_variable, sizeof(file_variable), "%s_FILE", name);
	path = getenv(file_variable);
	if (value == NULL && path == NULL)
		return NULL;
	if (value != NULL && path != NULL)
		fatal(EXIT_USAGE, "%s and %s are both set", name, file_variable);

	secret = value ? xstrdup(value) : read_file(file_variable, path);
	length = strlen(secret);
	while (length > 0 && (secret[length - 1] == '\n' || secret[length - 1] == '\r'))
		secret[--length] = '\0';
	if (length == 0)
		fatal(EXIT_USAGE, "the secret in %s is empty", value ? name : file_variable);
	log_hide(secret);
	return secret;
}
