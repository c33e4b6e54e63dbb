/*
 * secret.c
 *	  Secrets from the environment or a file.
 */
#include "postgres_fe.h"

#include "relay/secret.h"

#include "relay/text.h"

#define MAX_SECRET_BYTES 65536
#define WHITE_SPACE " \t\n"

/* A variable belongs to the first entry that its name ends with. */
static const struct
{
	const char *key;
	const char *ending;
	bool may_have_lines;
} kinds[] = {
	{"sink_file", "_SINK"},
	{"secret_file", "_WEBHOOK_SECRET", true},
	{"authorization_file", "_AUTHORIZATION"},
	{"password_file", "_PASSWORD"},
	{"properties_file", "_PROPERTIES", true},
	{"access_key_id_file", "_ACCESS_KEY_ID"},
	{"secret_access_key_file", "_SECRET_ACCESS_KEY"},
	{"session_token_file", "_SESSION_TOKEN"},
	{"token_file", "_NATS_TOKEN"},
};

StaticAssertDecl(lengthof(kinds) == SECRET_KEY_COUNT, "SinkOptions needs a place for each key");

static unsigned int keys_read;

unsigned int
secret_take_keys_read(void)
{
	unsigned int keys = keys_read;

	keys_read = 0;
	return keys;
}

int
secret_find_key(const char *key)
{
	for (int i = 0; i < lengthof(kinds); i++)
	{
		if (strcmp(kinds[i].key, key) == 0)
			return i;
	}
	return -1;
}

static int
find_variable(const char *variable)
{
	for (int i = 0; i < lengthof(kinds); i++)
	{
		const char *ending = strstr(variable, kinds[i].ending);

		if (ending != NULL && strcmp(ending, kinds[i].ending) == 0)
			return i;
	}
	return -1;
}

/* Works in place. */
static char *
clean_text(char *text)
{
	const char *from = text + (starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
	char *to = text;

	for (; *from != '\0'; from++)
	{
		if (from[0] != '\r' || from[1] != '\n')
			*to++ = (char) (*from == '\r' ? '\n' : *from);
	}
	*to = '\0';
	return text;
}

char *
read_text_file(const char *what, const char *path, size_t max_bytes)
{
	FILE *file = fopen(path, "r");
	char *contents = pg_malloc(max_bytes + 1);
	size_t length = file ? fread(contents, 1, max_bytes + 1, file) : 0;
	int error = file == NULL || ferror(file) ? errno : 0;
	bool has_zero = memchr(contents, '\0', length) != NULL;
	char *text = error == 0 && length <= max_bytes && !has_zero ? pnstrdup(contents, length) : NULL;

	if (file != NULL)
		(void) fclose(file);
	free(contents);
	if (error != 0)
		bad_setting("could not read %s \"%s\": %s", what, path, strerror(error));
	if (has_zero)
		bad_setting("%s \"%s\" must hold text, and has a zero byte: if it is UTF-16, save it as UTF-8", what, path);
	if (text == NULL)
		bad_setting("%s \"%s\" must hold text of at most %zu bytes", what, path, max_bytes);
	return clean_text(text);
}

static char *
read_secret(const SinkOptions *options, const char *variable, bool may_be_empty)
{
	int kind = find_variable(variable);
	char file_variable[128];
	const char *source = file_variable;
	const char *value = getenv(variable);
	const char *path;
	char *secret;

	(void) snprintf(file_variable, sizeof(file_variable), "%s_FILE", variable);
	path = getenv(file_variable);
	if (kind >= 0 && options->secret_files[kind] != NULL)
	{
		keys_read |= 1U << kind;
		source = kinds[kind].key;
		path = options->secret_files[kind];
	}
	else if (value == NULL && path == NULL)
		return NULL;
	else if (value != NULL && path != NULL)
		bad_setting("%s and %s are both set", variable, file_variable);
	else if (value != NULL)
		source = variable;

	/* An editor leaves spaces behind unseen; in a variable somebody meant them. */
	if (path != NULL)
		secret = text_trim(read_text_file(source, path, MAX_SECRET_BYTES), WHITE_SPACE);
	else
		secret = text_trim(clean_text(pg_strdup(value)), "\n");
	if (*secret == '\0')
	{
		free(secret);
		if (!may_be_empty)
			bad_setting("the secret in %s is empty", source);
		return NULL;
	}
	log_hide(secret);
	if (strchr(secret, '\n') != NULL && !(kind >= 0 && kinds[kind].may_have_lines))
		bad_setting("the secret in %s must be one line, and has several", source);
	return secret;
}

char *
secret_read(const SinkOptions *options, const char *variable)
{
	return read_secret(options, variable, false);
}

char *
secret_read_optional(const SinkOptions *options, const char *variable)
{
	return read_secret(options, variable, true);
}
