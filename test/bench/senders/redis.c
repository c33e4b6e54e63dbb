/*
 * redis.c
 *	  Pipelined XADD through hiredis.
 */
#include <hiredis/hiredis.h>

#include "sender.h"

void
send_all(int port, long count)
{
	redisContext *context = redisConnect("127.0.0.1", port);

	require(context != NULL && !context->err, "a connection");
	for (long sent = 0, confirmed = 0; confirmed < count;)
	{
		for (; sent < count && sent - confirmed < WINDOW; sent++)
		{
			message_select(sent);
			redisAppendCommand(context, "XADD " TOPIC " * event %s", message_json(false));
		}
		for (; confirmed < sent; confirmed++)
		{
			redisReply *reply = NULL;

			redisGetReply(context, (void **) &reply);
			require(reply != NULL && reply->type == REDIS_REPLY_STRING, "an entry's id");
			freeReplyObject(reply);
		}
	}
	redisFree(context);
}
