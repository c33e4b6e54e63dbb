/*
 * module.c
 *	  Start-up of the library.  It is in the top layer because it reaches all others.
 */
#include "postgres.h"

#include "commands/identity.h"
#include "core/compat.h"
#include "core/dump_rights.h"
#include "core/settings.h"
#include "core/shared_memory.h"
#include "events/listener.h"
#include "guards/batch_guard.h"
#include "idempotency/event_id.h"
#include "maintenance/background.h"
#include "maintenance/snapshots.h"
#include "maintenance/wake.h"
#include "tcc/tcc.h"
#include "twophase/twophase.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	settings_define();
	coordinator_define_settings();

	/* resolve() goes in this order.  TCC uses the event log, which may be locked until a prepared branch has ended. */
	twophase_init();
	tcc_init();

	snapshots_define_settings();
	dump_rights_install_hook();
	event_id_hook = event_id_claim;
	batch_guard_init();
	background_init();
	wake_init();
	listeners_init();
	shared_memory_reserve();
	MarkGUCPrefixReserved("outbox");
}
