/*
 * receive.h
 *	  outbox.receive() and outbox.receive_version() as parts of a query.
 */
#ifndef OUTBOX_GUARDS_RECEIVE_H
#define OUTBOX_GUARDS_RECEIVE_H

#include "nodes/nodes.h"

/*
 * Whether a condition rejects only the rows that receive() or receive_version()
 * turn away.  It may be an expression, a list of them, or NULL for none.
 */
extern bool filters_only_by_receive(Node *condition);

#endif
