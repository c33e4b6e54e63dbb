/*
 * identity.h
 *	  Which database may act on a global transaction, and the coordinator's settings.
 */
#ifndef OUTBOX_IDENTITY_H
#define OUTBOX_IDENTITY_H

/* Every branch id begins with this, and so is LIKE the pattern. */
#define BRANCH_ID_PREFIX "outbox_"
#define BRANCH_ID_PATTERN "outbox\\_%"

/* The settings of these names, under "outbox.". */
extern int participant_timeout_ms;
extern int prepared_warning_age_ms;
extern int tcc_resend_interval_ms;

extern void coordinator_define_settings(void);

/* This database's fingerprint; or "", which no record has, while outbox.coordinator is off. */
extern const char *coordinator_fingerprint(void);

/* The same, but raises OB006 while it is off. */
extern const char *coordinator_require(void);

#endif
