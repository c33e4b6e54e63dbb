/*
 * execute_into.h
 *	  Recognizing PL/pgSQL's EXECUTE ... INTO.
 */
#ifndef OUTBOX_GUARDS_EXECUTE_INTO_H
#define OUTBOX_GUARDS_EXECUTE_INTO_H

/* Whether that statement sent the query that SPI is running.  It fetches every row, and keeps only the first. */
extern bool is_execute_into(void);

#endif
