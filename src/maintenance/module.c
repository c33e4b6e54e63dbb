/*
 * module.c
 *	  Start-up of the library.  It is in the top layer because it reaches all others.
 */
#include "postgres.h"

#include "commands/identity.h"
#include "core/compat.h"
#include "core/dump_rights.h"
#include "core/settings.h"
#include "idempotency/event_id.h"
#include "maintenance/launcher.h"
#include "maintenance/snapshots.h"
#include "tcc/barrier.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	settings_define();
	coordinator_define_settings();
	barrier_define_settings();
	snapshots_define_settings();
	dump_rights_install_hook();
	event_id_hook = event_id_claim;
	launcher_init();
	MarkGUCPrefixReserved("outbox");
}
