/*
 * settings.c
 *	  The settings that every part shares.
 */
#include "postgres.h"

#include "core/settings.h"
#include "core/testing.h"
#include "utils/guc.h"

#define MIB (1024 * 1024)

int max_payload = 16 * MIB;

void
settings_define(void)
{
	DefineCustomIntVariable("outbox.max_payload",
							"Largest payload, params or result, measured uncompressed.",
							NULL, &max_payload, 16 * MIB, 1, 256 * MIB,
							PGC_SUSET, GUC_UNIT_BYTE, NULL, NULL, NULL);
#ifdef OUTBOX_TESTING
	testing_define_settings();
#endif
}
