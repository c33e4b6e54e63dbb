/*
 * test_database.h
 *	  The mark that outbox.set_testing() puts on a database for an application's tests.
 */
#ifndef OUTBOX_TEST_DATABASE_H
#define OUTBOX_TEST_DATABASE_H

/* Whether this database has the mark.  The answer is cached, so a hot path may ask. */
extern bool database_is_for_tests(void);

#endif
