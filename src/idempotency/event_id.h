/*
 * event_id.h
 *	  Storing an event only once under an id that its publisher chose.
 */
#ifndef OUTBOX_EVENT_ID_H
#define OUTBOX_EVENT_ID_H

#include "events/publish.h"

/*
 * Remembers the event's id, and is false if that event was stored before.
 * Raises OB001 if the id was used on the same topic with other content.  It
 * waits for another transaction that is storing the id.
 */
extern bool event_id_claim(const Event *event);

/* The same for an imported event, whose id must not be in use on another topic either. */
extern bool event_id_claim_imported(const Event *event);

/* Is it remembered that a publisher gave this id, on any topic?  It may be another event's default id too. */
extern bool event_id_was_chosen(const pg_uuid_t *id);

/* Makes the id new again on that topic.  It is for an event that was withdrawn before anybody had it. */
extern void event_id_forget(const pg_uuid_t *id, const text *topic);

#endif
