/*
 * harness.c
 *	  Runs a parser on one input, and stands in for log_hide() by the linker's --wrap.
 */
#include "harness.h"

#include <sanitizer/lsan_interface.h>

#include "relay/log.h"

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
extern void __wrap_log_hide(const char *secret);

typedef struct Trial
{
	void (*parse)(char *text);
	char *text;
} Trial;

/* The real one keeps every secret, and would slow each run more. */
void
__wrap_log_hide(const char *secret)
{
	free(secret ? pg_strdup(secret) : NULL);
}

static void
run_trial(void *argument)
{
	const Trial *trial = argument;

	trial->parse(trial->text);
}

bool
is_accepted(void (*parse)(char *text), const uint8_t *data, size_t size)
{
	Trial trial = {parse, pnstrdup((const char *) data, size)};
	char *problem;
	bool accepted;

	/* bad_setting() does not free what the parser held. */
	__lsan_disable();
	problem = try_settings(run_trial, &trial);
	__lsan_enable();
	accepted = problem == NULL;
	free(problem);
	free(trial.text);
	return accepted;
}
