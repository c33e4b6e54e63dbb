/*
 * mailbox.c
 *	  How a commit reaches the processes that maintain its database.
 *
 * Nothing here has to survive a restart: a new worker reads from the tables what is due.
 */
#include "postgres.h"

#include "core/compat.h"
#include "core/shared_memory.h"
#include "maintenance/mailbox.h"
#include "utils/timestamp.h"

/* The others are for step workers and for calls of outbox.maintain(), which can do without. */
#define MAX_MAILBOXES (MAX_WORKERS + 64)
#define MAX_REQUESTS 128

/* A launcher that has not appeared after this long is asked for again. */
#define LAUNCH_TIMEOUT_MS 5000

typedef enum ReaderState
{
	READER_EXPECTED,
	READER_LISTENING,
	READER_SIGNED_OFF
} ReaderState;

typedef struct Mailbox
{
	MailboxId id; /* NO_MAILBOX if it is free */
	Oid database;
	bool for_worker;
	ReaderState state;
	TimestampTz busy_since;
	TimestampTz return_at;
	Latch *reader;
	Mail mail;
} Mailbox;

typedef struct SharedState
{
	LWLock lock; /* guards all the rest */

	Latch *launcher;
	TimestampTz launched_at; /* zero unless a launcher is on its way */
	bool lacks_processes;
	bool requests_lost;
	int nrequests;
	WorkerRequest requests[MAX_REQUESTS];

	MailboxId last_id;
	int nmailboxes; /* those from here on have never been used */
	Mailbox mailboxes[MAX_MAILBOXES];
} SharedState;

static SharedState *shared = NULL;

static void
attach(void *address, bool is_new)
{
	shared = address;
	if (is_new)
		LWLockInitialize(&shared->lock, LWLockNewTrancheId());
	LWLockRegisterTranche(shared->lock.tranche, "outbox");
}

void
mailboxes_init(void)
{
	static SharedArea area = {"outbox " OUTBOX_VERSION, sizeof(SharedState), attach};

	shared_memory_define(&area);
}

static Mail
no_mail(bool leave)
{
	Mail mail = {.leave = leave};

	for (int kind = 0; kind < WORK_KINDS; kind++)
		mail.due[kind] = DT_NOEND;
	return mail;
}

/* Returns the mailbox with the lock held, or NULL without it. */
static Mailbox *
lock_mailbox(MailboxId id)
{
	if (shared == NULL || id == NO_MAILBOX)
		return NULL;
	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	for (int i = 0; i < shared->nmailboxes; i++)
	{
		if (shared->mailboxes[i].id == id)
			return &shared->mailboxes[i];
	}
	LWLockRelease(&shared->lock);
	return NULL;
}

MailboxId
mailbox_open(Oid database, bool for_worker)
{
	MailboxId id = NO_MAILBOX;
	int i = 0;

	if (shared == NULL)
		return NO_MAILBOX;
	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	while (i < shared->nmailboxes && shared->mailboxes[i].id != NO_MAILBOX)
		i++;
	if (i < MAX_MAILBOXES)
	{
		while (id == NO_MAILBOX)
			id = ++shared->last_id;
		shared->nmailboxes = Max(shared->nmailboxes, i + 1);
		shared->mailboxes[i] = (Mailbox){.id = id,
										 .database = database,
										 .for_worker = for_worker,
										 .busy_since = DT_NOEND,
										 .return_at = DT_NOEND,
										 .mail = no_mail(false)};
	}
	LWLockRelease(&shared->lock);
	return id;
}

Oid
mailbox_listen(MailboxId id)
{
	Mailbox *mailbox = lock_mailbox(id);
	Oid database;

	if (mailbox == NULL)
		return InvalidOid;
	mailbox->reader = MyLatch;
	mailbox->state = READER_LISTENING;
	database = mailbox->database;
	LWLockRelease(&shared->lock);
	return database;
}

Mail
mailbox_take(MailboxId id)
{
	Mailbox *mailbox = lock_mailbox(id);
	Mail mail;

	if (mailbox == NULL)
		return no_mail(true);
	mail = mailbox->mail;
	mailbox->mail = no_mail(mail.leave);
	LWLockRelease(&shared->lock);
	return mail;
}

static void
put(Mailbox *mailbox, WorkKind kind, TimestampTz due)
{
	if (due >= mailbox->mail.due[kind])
		return;
	mailbox->mail.due[kind] = due;
	if (mailbox->reader != NULL && kind != WORK_ROUTINE)
		SetLatch(mailbox->reader);
}

void
mailbox_put(MailboxId id, WorkKind kind, TimestampTz due)
{
	Mailbox *mailbox = lock_mailbox(id);

	if (mailbox == NULL)
		return;
	put(mailbox, kind, due);
	LWLockRelease(&shared->lock);
}

void
mailbox_ask_to_leave(MailboxId id)
{
	Mailbox *mailbox = lock_mailbox(id);

	if (mailbox == NULL)
		return;
	if (!mailbox->mail.leave && mailbox->reader != NULL)
		SetLatch(mailbox->reader);
	mailbox->mail.leave = true;
	LWLockRelease(&shared->lock);
}

void
mailbox_set_busy_since(MailboxId id, TimestampTz since)
{
	Mailbox *mailbox = lock_mailbox(id);

	if (mailbox == NULL)
		return;
	mailbox->busy_since = since;
	LWLockRelease(&shared->lock);
}

TimestampTz
mailbox_busy_since(MailboxId id)
{
	Mailbox *mailbox = lock_mailbox(id);
	TimestampTz since;

	if (mailbox == NULL)
		return DT_NOEND;
	since = mailbox->busy_since;
	LWLockRelease(&shared->lock);
	return since;
}

void
mailbox_sign_off(MailboxId id, TimestampTz return_at)
{
	Mailbox *mailbox = lock_mailbox(id);

	if (mailbox == NULL)
		return;
	mailbox->reader = NULL;
	mailbox->state = READER_SIGNED_OFF;
	mailbox->return_at = return_at;
	LWLockRelease(&shared->lock);
}

WorkerReport
mailbox_close(MailboxId id)
{
	Mailbox *mailbox = lock_mailbox(id);
	WorkerReport report = {.return_at = DT_NOEND};

	if (mailbox == NULL)
		return report;
	report.failed = mailbox->state == READER_LISTENING;
	report.return_at = mailbox->return_at;

	/*
	 * The mail is dropped if the database needs no worker.  So it is if the worker
	 * never listened: that one is of a newer library, with a launcher of its own.
	 */
	if (report.failed || mailbox->return_at != DT_NOEND)
	{
		for (int kind = 0; kind < WORK_KINDS; kind++)
			report.has_unread_mail |= mailbox->mail.due[kind] != DT_NOEND;
	}
	mailbox->id = NO_MAILBOX;
	LWLockRelease(&shared->lock);
	return report;
}

/* Returns whether the launcher has to be started. */
static bool
request_worker(bool has_work)
{
	int i = 0;

	while (i < shared->nrequests && shared->requests[i].database != MyDatabaseId)
		i++;
	if (i < shared->nrequests)
		shared->requests[i].has_work |= has_work;
	else if (i < MAX_REQUESTS)
		shared->requests[shared->nrequests++] = (WorkerRequest){MyDatabaseId, has_work};
	else
		shared->requests_lost = true;

	if (shared->launcher != NULL)
	{
		SetLatch(shared->launcher);
		return false;
	}
	if (shared->launched_at != 0 &&
		!TimestampDifferenceExceeds(shared->launched_at, GetCurrentTimestamp(), LAUNCH_TIMEOUT_MS))
		return false;
	shared->launched_at = GetCurrentTimestamp();
	return true;
}

bool
mailboxes_post(const TimestampTz *due, bool wants_worker)
{
	bool has_work = false;
	bool needs_launcher;

	if (shared == NULL)
		return false;
	for (int kind = 0; kind < WORK_KINDS; kind++)
		has_work |= due[kind] != DT_NOEND;

	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	for (int i = 0; i < shared->nmailboxes; i++)
	{
		Mailbox *mailbox = &shared->mailboxes[i];

		if (mailbox->id == NO_MAILBOX || mailbox->database != MyDatabaseId)
			continue;
		for (int kind = 0; kind < WORK_KINDS; kind++)
			put(mailbox, kind, due[kind]);

		/* A worker that has signed off for good will not be followed by another. */
		if (mailbox->for_worker && (mailbox->state != READER_SIGNED_OFF || mailbox->return_at != DT_NOEND))
			wants_worker = false;
	}
	needs_launcher = wants_worker && request_worker(has_work);
	LWLockRelease(&shared->lock);
	return needs_launcher;
}

bool
launcher_register(void)
{
	bool registered;

	if (shared == NULL)
		return false;
	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	registered = shared->launcher == NULL;
	if (registered)
		shared->launcher = MyLatch;

	/* If no call asked for it, the postmaster started it: at start-up, or after a crash. */
	if (shared->launched_at == 0)
		shared->requests_lost = true;
	shared->launched_at = 0;
	SetLatch(shared->launcher);
	LWLockRelease(&shared->lock);
	return registered;
}

bool
launcher_unregister(bool force)
{
	bool gone;

	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	if (shared->launcher == MyLatch && (force || (shared->nrequests == 0 && !shared->requests_lost)))
	{
		shared->launcher = NULL;
		shared->lacks_processes = false;
		shared->requests_lost = force;
		for (int i = 0; i < shared->nmailboxes; i++)
		{
			if (shared->mailboxes[i].for_worker)
				shared->mailboxes[i].id = NO_MAILBOX;
		}
	}
	gone = shared->launcher != MyLatch;
	LWLockRelease(&shared->lock);
	return gone;
}

List *
launcher_take_requests(bool *lost)
{
	List *requests = NIL;

	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	for (int i = 0; i < shared->nrequests; i++)
	{
		WorkerRequest *request = palloc(sizeof(WorkerRequest));

		*request = shared->requests[i];
		requests = lappend(requests, request);
	}
	*lost = shared->requests_lost;
	shared->nrequests = 0;
	shared->requests_lost = false;
	LWLockRelease(&shared->lock);
	return requests;
}

void
note_lack_of_processes(bool lacking)
{
	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	shared->lacks_processes = lacking;

	/* The next call tries again at once. */
	if (lacking)
		shared->launched_at = 0;
	LWLockRelease(&shared->lock);
}

const char *
worker_shortage(void)
{
	if (shared == NULL)
		return "the server had no shared memory to spare";
	return shared->lacks_processes ? "all of max_worker_processes are in use" : NULL;
}
