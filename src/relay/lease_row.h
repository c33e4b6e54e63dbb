/*
 * lease_row.h
 *	  The statement that leases events, and reading its rows.
 */
#ifndef RELAY_LEASE_ROW_H
#define RELAY_LEASE_ROW_H

#include "relay/delivery.h"
#include "relay/settings.h"

/*
 * A COPY statement, for the caller to free. The careful form is slower, and gives
 * an event that cannot be read as a row that says why.
 */
extern char *lease_sql(PGconn *pg, const RouteSettings *settings, int max_events, bool is_careful);

/*
 * Takes over a message of that COPY, adds its event to the delivery, and returns the
 * event's size. From the row that would take the delivery past max_bytes on, events
 * are added as returned, without their data. An unreadable event is added as refused.
 */
extern size_t lease_row_read(Delivery *delivery, char *row, int length, size_t max_bytes);

/* Values in a binary result. */
extern int64_t result_integer(const PGresult *result, int row, int column);
extern void result_uuid(const PGresult *result, int row, int column, char *text);

#endif
