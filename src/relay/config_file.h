/*
 * config_file.h
 *	  The syntax of the file that --config names.
 */
#ifndef RELAY_CONFIG_FILE_H
#define RELAY_CONFIG_FILE_H

#include "relay/settings.h"

typedef struct Section
{
	struct Section *next;
	char *route; /* NULL for [relay] */
	int line;
	Setting *settings;
} Section;

/*
 * Appends the file's sections to the list. A mistake is a bad_setting(), with
 * *line left at its line. The value of a key that ends in "_file" becomes a
 * path that does not depend on the file's own folder.
 */
extern void config_file_read(const char *path, Section **sections, int *line);
extern void config_file_free(Section *sections);

#endif
