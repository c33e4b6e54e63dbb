/*
 * main.c
 *	  outbox-relay: carries the events of subscriptions to other systems.
 *
 * docs/internals/relay.md describes the parts and why no event is lost.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "relay/options.h"
#include "relay/relay.h"

/*
 * A closed standard descriptor would be given to the next socket, and events
 * or messages written to that. Writing to the stand-in fails, as it should.
 */
static void
reserve_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
	{
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
			fatal(EXIT_INTERNAL, "could not open /dev/null: %s", strerror(errno));
	}
}

/* The usual soft limit of 1,024 is for programs that call select(), and too low for many routes. */
static void
allow_many_sockets(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
	{
		limit.rlim_cur = limit.rlim_max;
		(void) setrlimit(RLIMIT_NOFILE, &limit);
	}
}

/* By default glibc gives each batch's memory back to the kernel, and the next batch pays for it in page faults. */
static void
keep_memory_between_batches(void)
{
#ifdef __GLIBC__
	(void) mallopt(M_MMAP_THRESHOLD, 1024 * 1024);
	(void) mallopt(M_TRIM_THRESHOLD, 4 * 1024 * 1024);
#endif
}

int
main(int argc, char **argv)
{
	struct sigaction ignore = {.sa_handler = SIG_IGN};

	reserve_standard_descriptors();
	allow_many_sockets();
	keep_memory_between_batches();

	/* A write that fails must return, so that the leases can be handed back. */
	sigaction(SIGPIPE, &ignore, NULL);
	sigaction(SIGXFSZ, &ignore, NULL);

	/* A thread that is still connecting may use OpenSSL while the program exits. */
	OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
	return (int) relay_run(options_parse(argc, argv));
}
