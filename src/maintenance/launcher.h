/*
 * launcher.h
 *	  The background process that gives each database a maintenance worker.
 */
#ifndef OUTBOX_LAUNCHER_H
#define OUTBOX_LAUNCHER_H

/* Defines the settings and, when the library is being preloaded, registers the launcher. */
extern void launcher_init(void);

#endif
