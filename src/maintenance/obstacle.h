/*
 * obstacle.h
 *	  The states of a database in which maintenance must leave it alone.
 */
#ifndef OUTBOX_OBSTACLE_H
#define OUTBOX_OBSTACLE_H

typedef enum Obstacle
{
	OBSTACLE_NONE,
	OBSTACLE_NO_EXTENSION,
	OBSTACLE_SUBSCRIBER, /* logical replication writes the extension's tables, and the publisher acts on them */

	/* These stop only the background workers. */
	OBSTACLE_NOT_UPDATED,
	OBSTACLE_TESTING,
	OBSTACLE_RESTORE
} Obstacle;

/*
 * Cheap enough to call before each task, in that task's transaction.  If a
 * worker gets OBSTACLE_NONE, no restore script can begin to load the extension's
 * tables until that transaction ends.
 */
extern Obstacle obstacle_find(bool for_worker);

extern bool extension_exists(void);

/* Whether another session has restored a dump of the extension here, and is still connected. */
extern bool restore_holds_off_worker(void);

#endif
