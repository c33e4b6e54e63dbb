/*
 * nats.c
 *	  Asynchronous JetStream publishing through nats.c.
 */
#include <nats/nats.h>
#include <stdio.h>
#include <string.h>

#include "sender.h"

#define WAIT_MS 60000

static void
on_failure(jsCtx *stream, jsPubAckErr *error, void *unused)
{
	require(false, "the stream's ack");
}

void
send_all(int port, long count)
{
	natsConnection *connection = NULL;
	jsCtx *stream = NULL;
	jsOptions options;
	Attribute attributes[ATTRIBUTE_COUNT];
	char url[32];

	(void) snprintf(url, sizeof(url), "nats://127.0.0.1:%d", port);
	jsOptions_Init(&options);
	options.PublishAsync.MaxPending = WINDOW;
	options.PublishAsync.StallWait = WAIT_MS;
	options.PublishAsync.ErrHandler = on_failure;
	require(natsConnection_ConnectTo(&connection, url) == NATS_OK &&
				natsConnection_JetStream(&stream, connection, &options) == NATS_OK,
			"a connection");

	message_attributes("ce-", attributes);
	for (long sent = 0; sent < count; sent++)
	{
		natsMsg *message = NULL;

		message_select(sent);
		natsMsg_Create(&message, TOPIC, NULL, PAYLOAD, strlen(PAYLOAD));
		natsMsgHeader_Set(message, "Nats-Msg-Id", message_id);
		natsMsgHeader_Set(message, "ce-datacontenttype", CONTENT_TYPE);
		for (int i = 0; i < ATTRIBUTE_COUNT; i++)
			natsMsgHeader_Set(message, attributes[i].name, attributes[i].value);
		require(js_PublishMsgAsync(stream, &message, NULL) == NATS_OK, "to publish");
	}
	require(js_PublishAsyncComplete(stream, NULL) == NATS_OK, "every ack");
	jsCtx_Destroy(stream);
	natsConnection_Destroy(connection);
}
