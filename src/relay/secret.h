/*
 * secret.h
 *	  Secrets from the environment or a file.
 */
#ifndef RELAY_SECRET_H
#define RELAY_SECRET_H

/*
 * The value of the environment variable NAME, or the contents of the file
 * that NAME_FILE names, without line breaks at the end. NULL if neither is
 * set. The value is hidden from the log, and the caller frees it. Ends the
 * program if both are set, the file is unreadable or the secret is empty.
 */
extern char *secret_read(const char *name);

#endif
