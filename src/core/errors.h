/*
 * errors.h
 *	  The extension's own SQLSTATEs.
 */
#ifndef OUTBOX_ERRORS_H
#define OUTBOX_ERRORS_H

#define ERRCODE_OUTBOX_PARAMS_DIFFER MAKE_SQLSTATE('O', 'B', '0', '0', '1')
#define ERRCODE_OUTBOX_IN_PROGRESS MAKE_SQLSTATE('O', 'B', '0', '0', '2')
#define ERRCODE_OUTBOX_PURGED MAKE_SQLSTATE('O', 'B', '0', '0', '3')
#define ERRCODE_OUTBOX_NOT_COMPLETED MAKE_SQLSTATE('O', 'B', '0', '0', '4')
#define ERRCODE_OUTBOX_LEASE_LOST MAKE_SQLSTATE('O', 'B', '0', '0', '5')
#define ERRCODE_OUTBOX_WRONG_STATE MAKE_SQLSTATE('O', 'B', '0', '0', '6')

#endif
