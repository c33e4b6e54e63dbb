/*
 * deduplicate.h
 *	  What the set-up of a deduplicated table and its triggers agree on.
 */
#ifndef OUTBOX_DEDUPLICATE_H
#define OUTBOX_DEDUPLICATE_H

#include "core/trigger.h"

#define SCOPE_LABEL "scope="

/* Before each row, after each row, and after the statement.  They share one function. */
#define DEDUPLICATE_TRIGGERS 3

#endif
