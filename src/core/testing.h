/*
 * testing.h
 *	  Injection points.  They exist only in a build with OUTBOX_TESTING.
 *
 * Three settings each take a comma-separated list of names:
 *
 *	outbox.test_block	TEST_POINT(name) waits while another session holds
 *						pg_advisory_lock(hashtext(name))
 *	outbox.test_stall	TEST_POINT(name) now and then pauses for a moment
 *	outbox.test_disable	TEST_DISABLED(name) is true, so that a test can show
 *						that it fails without the protection of that name
 */
#ifndef OUTBOX_TESTING_H
#define OUTBOX_TESTING_H

#ifdef OUTBOX_TESTING

extern void testing_define_settings(void);
extern void testing_point(const char *name);
extern bool testing_disabled(const char *name);

#define TEST_POINT(name) testing_point(name)
#define TEST_DISABLED(name) testing_disabled(name)

#else

#define TEST_POINT(name) ((void) 0)
#define TEST_DISABLED(name) false

#endif

#endif
