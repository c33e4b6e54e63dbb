/*
 * delivery_id.h
 *	  The id of a delivery, which says where to find it.
 *
 * Nothing is stored of a finished delivery, so a checksum is what tells its id
 * from one that was never given out.  An id grants nothing.
 */
#ifndef OUTBOX_DELIVERY_ID_H
#define OUTBOX_DELIVERY_ID_H

#include "utils/uuid.h"

typedef struct DeliveryAddress
{
	int32 subscription;
	int32 lane;
	bool is_lease;
} DeliveryAddress;

/* A new id.  Its lane is where the events came from, which after a change of lanes is not where they belong. */
extern pg_uuid_t delivery_id_make(DeliveryAddress address);

/* A lease's id in 8 bytes, and back.  Within one subscription that loses nothing. */
extern int64 delivery_id_shorten(const pg_uuid_t *id);
extern pg_uuid_t delivery_id_expand(int32 subscription, int64 short_id);

/* False if this is not the id of a delivery. */
extern bool delivery_id_parse(const pg_uuid_t *id, DeliveryAddress *address);

#endif
