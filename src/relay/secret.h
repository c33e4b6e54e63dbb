/*
 * secret.h
 *	  Secrets from the environment or a file.
 */
#ifndef RELAY_SECRET_H
#define RELAY_SECRET_H

#include "relay/sink.h"

/*
 * The secret that the environment variable stands for, or NULL. It comes from
 * the file that the route's key names, or else from the variable itself or the
 * file that VARIABLE_FILE names. The key is the end of the variable's name:
 * password_file for OUTBOX_REDIS_PASSWORD.
 *
 * A file's byte order mark and outer white space are dropped. Only a list of
 * secrets or of properties may have several lines, which then end in "\n". The
 * value is hidden from the log, and the caller frees it. Anything wrong, such
 * as an empty secret, is a bad_setting().
 */
extern char *secret_read(const SinkOptions *options, const char *variable);

/* The same, but an empty secret counts as not set. */
extern char *secret_read_optional(const SinkOptions *options, const char *variable);

/* The key's place in SinkOptions.secret_files, or -1 if it names no secret. */
extern int secret_find_key(const char *key);

/* The keys that have been read since the last call, as a bit for each place. */
extern unsigned int secret_take_keys_read(void);

/* The contents of a text file without its byte order mark, and with "\n" for every line end. */
extern char *read_text_file(const char *what, const char *path, size_t max_bytes);

#endif
