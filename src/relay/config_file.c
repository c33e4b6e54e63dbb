/*
 * config_file.c
 *	  The syntax of the file that --config names.
 *
 * inih parses the keys. It is fed line by line, since it reports neither line
 * numbers nor empty or repeated sections, and cuts long section names short.
 */
#include "postgres_fe.h"

#include "relay/config_file.h"

#include <ctype.h>
#include <ini.h>

#include "relay/secret.h"

#define MAX_FILE_BYTES ((size_t) 16 * 1024 * 1024)
#define MAX_LINE_BYTES 8192
#define NO_BREAK_SPACE "\xc2\xa0"

/* Debian's inih has this. Without it, a line has at most the 200 bytes that inih was built for. */
extern int ini_max_line __attribute__((weak));

typedef struct Reader
{
	const char *path;
	char *rest; /* of the text; NULL at its end */
	int *line;
	Section **sections;
	Section *current;
} Reader;

static void
begin_section(Reader *reader, char *header)
{
	size_t length = strlen(header);
	Section **link = reader->sections;
	const char *route = NULL;

	if (header[length - 1] != ']')
		bad_setting("a section must be [relay] or [route NAME], alone on its line");
	header[length - 1] = '\0';
	header = text_trim(header + 1, " \t");
	if (starts_with(header, "route") && isblank((unsigned char) header[strlen("route")]))
	{
		char *name = text_trim(header + strlen("route"), " \t");

		/* git's files have a name in quotes. */
		route = *name == '"' ? text_trim(name, "\"") : name;
	}
	if (route != NULL ? *route == '\0' : strcmp(header, "relay") != 0)
		bad_setting("unknown section [%s]: write [relay] or [route NAME]", header);

	for (; *link != NULL; link = &(*link)->next)
	{
		if (strcmp((*link)->route ? (*link)->route : "", route ? route : "") == 0)
			bad_setting("[%s%s] is given twice, first on line %d", route ? "route " : "relay", route ? route : "",
						(*link)->line);
	}
	reader->current = *link = pg_malloc(sizeof(Section));
	**link = (Section){.route = route ? pg_strdup(route) : NULL, .line = *reader->line};
}

/* A comment begins with "#" or ";", at the start of a line or after a space. */
static char *
cut_comment(char *line)
{
	for (char *at = line; *at != '\0'; at++)
	{
		if ((*at == '#' || *at == ';') && (at == line || isblank((unsigned char) at[-1])))
		{
			*at = '\0';
			break;
		}
	}
	return line;
}

/* Like fgets(). An indented line would be a continuation to inih, so it gets none. */
static char *
next_line(char *buffer, int size, void *argument)
{
	Reader *reader = argument;
	char *line = strsep(&reader->rest, "\n");

	if (line == NULL)
		return NULL;
	++*reader->line;
	line = text_trim(cut_comment(line), " \t");
	if (strstr(line, NO_BREAK_SPACE) != NULL)
		bad_setting("the line has a no-break space (U+00A0), as text copied from a web page may: type a plain space");
	if (*line == '[')
	{
		begin_section(reader, line);
		*line = '\0';
	}
	else if (*line != '\0' && strchr(line, '=') == NULL)
		bad_setting("a line must be \"key = value\", a [section] or a comment");
	if (strlcpy(buffer, line, size) >= size - 2)
		bad_setting("a line has at most %d bytes; a longer URL can go in a sink_file", size - 3);
	return buffer;
}

/* Many formats want quotes around a value, and no value here begins and ends with one. */
static char *
copy_without_quotes(const char *value)
{
	bool is_quoted = (*value == '"' || *value == '\'') && strchr(value + 1, *value) == strchr(value, '\0') - 1;

	return is_quoted ? pnstrdup(value + 1, strlen(value) - 2) : pg_strdup(value);
}

static int
add_key(void *argument, const char *unused, const char *key, const char *written)
{
	Reader *reader = argument;
	const char *slash = strrchr(reader->path, '/');
	char *value;

	if (reader->current == NULL)
		bad_setting("a key must follow [relay] or [route NAME]");
	value = copy_without_quotes(written);
	if (secret_find_key(key) >= 0 && *value != '\0' && *value != '/' && slash != NULL)
	{
		char *relative = value;

		value = psprintf("%.*s/%s", (int) (slash - reader->path), reader->path, relative);
		free(relative);
	}
	setting_add(&reader->current->settings, key, value, *reader->line);
	free(value);
	return true;
}

void
config_file_read(const char *path, Section **sections, int *line)
{
	char *text = read_text_file("--config", path, MAX_FILE_BYTES);
	Reader reader = {.path = path, .rest = text, .line = line, .sections = sections};

	if (&ini_max_line != NULL)
		ini_max_line = MAX_LINE_BYTES;
	*line = ini_parse_stream(next_line, &reader, add_key, &reader);
	free(text);
	if (*line != 0)
		bad_setting("a line must be \"key = value\", a [section] or a comment");
}

void
config_file_free(Section *sections)
{
	while (sections != NULL)
	{
		Section *next = sections->next;

		setting_free_list(sections->settings);
		free(sections->route);
		free(sections);
		sections = next;
	}
}
