/*
 * answer.h
 *	  The statements about a lease that the route holds: extend, reply, ack, nack, release.
 */
#ifndef RELAY_ANSWER_H
#define RELAY_ANSWER_H

#include "relay/statement.h"

/*
 * The statement that the delivery needs now, or NULL; the route's waiter then
 * runs when it will need one. The first call looks only at what cannot wait.
 */
extern const Statement *answer_choose_urgent(Delivery *delivery);
extern const Statement *answer_choose(Delivery *delivery);

/* Starts the clocks of a delivery whose lease was asked for at this now_ms(). */
extern void answer_begin(Delivery *delivery, int64_t leased_at);

/* The database wants to hear no more of the delivery. */
extern void answer_finish(Delivery *delivery);

#endif
