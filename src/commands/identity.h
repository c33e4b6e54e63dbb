/*
 * identity.h
 *	  Which database may act on a global transaction.
 */
#ifndef OUTBOX_IDENTITY_H
#define OUTBOX_IDENTITY_H

/* outbox.prepared_warning_age */
extern int prepared_warning_age_ms;

/* Defines that setting and outbox.coordinator.  Call it when the library loads. */
extern void coordinator_define_settings(void);

/* This database's fingerprint; or "", which no record has, while outbox.coordinator is off. */
extern const char *coordinator_fingerprint(void);

/* Raises OB006 while outbox.coordinator is off. */
extern void coordinator_require_on(void);

/* The fingerprint to put on a record that is being written.  Raises OB006 like the last. */
extern const char *coordinator_fingerprint_to_write(void);

/* A maintenance task.  It records a promotion while the server still remembers it. */
extern bool coordinator_record_origin(void);

#endif
