/*
 * maintain.h
 *	  --maintain: calls outbox.maintain() on a connection of its own.
 */
#ifndef RELAY_MAINTAIN_H
#define RELAY_MAINTAIN_H

#include "relay/options.h"

extern void maintain_open(const Options *options);
extern void maintain_close(void);

/* Before and after a sleep. */
extern void maintain_act(void);
extern void maintain_collect(void);

/* Whether a call that began after this now_ms() has finished. */
extern bool maintain_has_run_since(int64_t time_ms);

#endif
