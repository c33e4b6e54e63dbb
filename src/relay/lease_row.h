/*
 * lease_row.h
 *	  The statement that leases events, and reading its rows.
 */
#ifndef RELAY_LEASE_ROW_H
#define RELAY_LEASE_ROW_H

#include "relay/delivery.h"

/*
 * Its parameters are the subscription, max_events, the duration, and whether
 * replies are wanted. The careful form is slower, and gives an event that
 * cannot be read as a row that says why.
 */
extern const char *lease_sql(bool is_careful);

/*
 * Adds the result's one row to the delivery, and returns the event's size. From
 * the row that would take the delivery past max_bytes on, events are added as
 * returned, without their data. An unreadable event is added as refused.
 */
extern size_t lease_row_read(Delivery *delivery, const PGresult *row, size_t max_bytes);

/* Values in a binary result. */
extern int64_t result_integer(const PGresult *result, int row, int column);
extern void result_uuid(const PGresult *result, int row, int column, char *text);

#endif
