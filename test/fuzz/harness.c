/*
 * harness.c
 *	  Stands in for fatal() and log_hide(), by the linker's --wrap.
 */
#include "harness.h"

#include <assert.h>
#include <sanitizer/lsan_interface.h>
#include <setjmp.h>
#include <stdlib.h>

#include "relay/buffer.h"
#include "relay/log.h"

/* NOLINTBEGIN(bugprone-reserved-identifier) */
extern _Noreturn void __wrap_fatal(ExitCode code, const char *format, ...) PRINTF_LIKE(2, 3);
extern void __wrap_log_hide(const char *secret);
/* NOLINTEND(bugprone-reserved-identifier) */

static jmp_buf *on_fatal;

void
__wrap_fatal(ExitCode code, const char *format, ...)
{
	va_list arguments;

	assert(on_fatal != NULL && code == EXIT_USAGE);
	va_start(arguments, format);
	free(format_reason(format, arguments));
	va_end(arguments);
	longjmp(*on_fatal, 1);
}

/* The real one keeps every secret, and would slow each run more. */
void
__wrap_log_hide(const char *secret)
{
	free(secret ? xstrdup(secret) : NULL);
}

bool
is_accepted(void (*parse)(char *text), const uint8_t *data, size_t size)
{
	char *text = xstrndup((const char *) data, size);
	volatile bool has_returned = false;
	jmp_buf here;

	/* What a program holds when it exits is no leak. */
	__lsan_disable();
	on_fatal = &here;
	if (setjmp(here) == 0)
	{
		parse(text);
		has_returned = true;
	}
	on_fatal = NULL;
	__lsan_enable();
	free(text);
	return has_returned;
}
