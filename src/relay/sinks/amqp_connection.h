/*
 * amqp_connection.h
 *	  A connection to an AMQP 0-9-1 broker, with one channel in confirm mode.
 *
 * A function here that returns false has called blocking_fail(), unless it says otherwise.
 */
#ifndef RELAY_AMQP_CONNECTION_H
#define RELAY_AMQP_CONNECTION_H

/* Since 0.12 the library's headers warn that they have moved; 0.11 has no others. */
#pragma GCC diagnostic ignored "-Wcpp"
#include <amqp.h>

#include "relay/blocking.h"

#define AMQP_CHANNEL 1

/* The first member of the sink's state. */
typedef struct AmqpConnection
{
	BlockingSink base;
	bool uses_tls;
	bool logs_in_by_certificate;
	TlsFiles tls;
	int host; /* the one that answered last */

	amqp_connection_state_t state;
	bool is_open;			/* logged in, and fit to say goodbye */
	uint64_t next_tag;		/* of the next message on the channel */
	StringInfoData blocked; /* why the broker reads no more; empty if it does */

	/* Why the broker last closed the channel or the connection. */
	int close_code;
	StringInfoData close_text;
} AmqpConnection;

/* Reads the user, the password and the TLS files, once the URL is parsed. May call bad_setting(). */
extern void amqp_read_login(AmqpConnection *amqp, const SinkOptions *options);

/* These are the BlockingMethods of the same names. Connecting tries each host once. */
extern bool amqp_connect(BlockingSink *sink);
extern void amqp_disconnect(BlockingSink *sink);
extern bool amqp_is_stale(BlockingSink *sink);

/* Opens the channel again after the broker has closed it. */
extern bool amqp_open_channel(AmqpConnection *amqp);

/* These check a library call; "action" begins the message. The first always returns false. */
extern bool amqp_library_failed(AmqpConnection *amqp, const char *action, int status);
extern bool amqp_call_succeeded(AmqpConnection *amqp, const char *action, amqp_rpc_reply_t reply);

/* Takes a connection.close or a channel.close, and notes its reason. */
extern void amqp_note_close(AmqpConnection *amqp, const amqp_method_t *method);

/* Notes a connection.blocked or connection.unblocked. For any other frame it just returns false. */
extern bool amqp_note_blocking(AmqpConnection *amqp, const amqp_frame_t *frame);

#endif
