/*
 * settings.h
 *	  The settings that every part shares.
 */
#ifndef OUTBOX_SETTINGS_H
#define OUTBOX_SETTINGS_H

/* outbox.max_payload, in bytes */
extern int max_payload;

extern void settings_define(void);

#endif
