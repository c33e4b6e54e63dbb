/*
 * listener.h
 *	  --listen: /healthz, /readyz and /metrics.
 */
#ifndef RELAY_LISTENER_H
#define RELAY_LISTENER_H

/* Ends the program if it cannot listen there. */
extern void listener_open(const char *address);

/* Does nothing unless it is open. */
extern void listener_close(void);

#endif
