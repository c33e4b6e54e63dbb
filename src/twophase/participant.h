/*
 * participant.h
 *	  A 2PC participant, and how a role may connect to it.
 */
#ifndef OUTBOX_PARTICIPANT_H
#define OUTBOX_PARTICIPANT_H

/* Work at a participant is done with the mapping and rights of the role that enlisted the branch. */
typedef struct Participant
{
	const char *server; /* a foreign server, or "" for this database */
	const char *role;
} Participant;

typedef struct ConnectOptions
{
	const char **keywords; /* for libpq; both end with NULL */
	const char **values;
	int connect_timeout_ms;
	bool password_required;
	bool keep_connection;
} ConnectOptions;

/* outbox.participant_timeout */
extern int participant_timeout_ms;

static inline bool
participant_is_local(const Participant *participant)
{
	return participant->server[0] == '\0';
}

static inline bool
participant_equal(const Participant *a, const Participant *b)
{
	return strcmp(a->server, b->server) == 0 && strcmp(a->role, b->role) == 0;
}

/* For messages: this database, or server "name". */
extern const char *participant_describe(const Participant *participant);

/* Reads the foreign server and user mapping.  Raises an error if the role may not use them. */
extern ConnectOptions participant_options(const Participant *participant);

/*
 * Says where a transaction id that the participant reported has its meaning.
 * "server" is what the participant said of itself at the time.
 */
extern const char *participant_xid_source(const Participant *participant, const char *server);

#endif
