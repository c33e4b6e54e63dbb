/*
 * delivery_id.c
 *	  The id of a delivery, which says where to find it.
 *
 * It is a version 8 UUID.  Bytes 0 to 3 are the subscription, 4 and 5 the
 * lane, 6 the version and the kind, 7 to 12 random, and 13 to 15 a checksum.
 */
#include "postgres.h"

#include "core/ids.h"
#include "delivery/delivery_id.h"
#include "port/pg_bswap.h"
#include "port/pg_crc32c.h"

#define LANE_AT 4
#define KIND_AT 6
#define RANDOM_AT 7
#define VARIANT_AT 8
#define CHECKSUM_AT 13

#define KIND_CONSUMED 0x80
#define KIND_LEASED 0x81

static void
set_checksum(pg_uuid_t *id)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, id->data, CHECKSUM_AT);
	FIN_CRC32C(crc);
	crc = pg_hton32(crc);
	memcpy(id->data + CHECKSUM_AT, &crc, UUID_LEN - CHECKSUM_AT);
}

pg_uuid_t
delivery_id_make(DeliveryAddress address)
{
	uint32 subscription = pg_hton32(address.subscription);
	uint16 lane = pg_hton16(address.lane);
	pg_uuid_t id;

	memcpy(id.data, &subscription, sizeof(subscription));
	memcpy(id.data + LANE_AT, &lane, sizeof(lane));
	id.data[KIND_AT] = address.is_lease ? KIND_LEASED : KIND_CONSUMED;
	random_bytes(id.data + RANDOM_AT, CHECKSUM_AT - RANDOM_AT);
	id.data[VARIANT_AT] = (id.data[VARIANT_AT] & 0x3F) | 0x80;
	set_checksum(&id);
	return id;
}

int64
delivery_id_shorten(const pg_uuid_t *id)
{
	uint64 short_id = 0;

	for (int i = LANE_AT; i < CHECKSUM_AT; i++)
	{
		if (i != KIND_AT)
			short_id = short_id << 8 | id->data[i];
	}
	return (int64) short_id;
}

pg_uuid_t
delivery_id_expand(int32 subscription, int64 short_id)
{
	uint32 ordered = pg_hton32(subscription);
	uint64 rest = (uint64) short_id;
	pg_uuid_t id;

	memcpy(id.data, &ordered, sizeof(ordered));
	for (int i = CHECKSUM_AT - 1; i >= LANE_AT; i--)
	{
		id.data[i] = i == KIND_AT ? KIND_LEASED : (uint8) rest;
		rest >>= i == KIND_AT ? 0 : 8;
	}
	set_checksum(&id);
	return id;
}

bool
delivery_id_parse(const pg_uuid_t *id, DeliveryAddress *address)
{
	pg_uuid_t sound = *id;
	uint32 subscription;
	uint16 lane;

	memcpy(&subscription, id->data, sizeof(subscription));
	memcpy(&lane, id->data + LANE_AT, sizeof(lane));
	*address = (DeliveryAddress){(int32) pg_ntoh32(subscription), pg_ntoh16(lane), id->data[KIND_AT] == KIND_LEASED};
	set_checksum(&sound);
	return (address->is_lease || id->data[KIND_AT] == KIND_CONSUMED) && uuid_equal(&sound, id);
}
