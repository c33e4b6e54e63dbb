/*
 * process.c
 *	  Consuming a batch through a handler, each event in a subtransaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/handler.h"
#include "core/names.h"
#include "core/transaction.h"
#include "delivery/consumed.h"
#include "delivery/delivery.h"
#include "delivery/process.h"
#include "delivery/subscribe.h"
#include "delivery/take.h"
#include "executor/executor.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

typedef struct Processor
{
	TakeRequest request;
	MessageHandler handler;
	void *arg;
	Consumed consumed;
	Message message;
	int item;		  /* the message's place in the batch */
	bool checks_each; /* deferred constraints are checked after each event */
	bool would_not_commit;

	int succeeded;
	const struct Processor *outer; /* the one whose handler called this one */
} Processor;

typedef struct SqlHandler
{
	FmgrInfo function;
	TupleDesc message_type;
	bool returns_boolean;
} SqlHandler;

/* The innermost one that is calling its handler. */
static const Processor *running;

void
process_require_not_handling(const text *subscription, const char *function)
{
	for (const Processor *processor = running; processor != NULL; processor = processor->outer)
	{
		if (text_equal(processor->request.subscription, subscription))
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_IN_USE),
					 errmsg("a handler of subscription %s cannot call outbox.%s() on it", quoted(subscription),
							function),
					 errdetail("Later events would overtake those that are still in the handler's batch."),
					 errhint("Call outbox.process() again after it has returned.")));
	}
}

static TupleDesc
lookup_message_type(void)
{
	return lookup_rowtype_tupdesc_copy(get_rel_type_id(store_lookup("message")), -1);
}

/* The next event that waits for the handler, or -1. */
static int
next_open_item(const Processor *processor)
{
	for (int item = processor->item + 1; item < processor->consumed.end; item++)
	{
		if (processor->consumed.batch->items[item].state == ITEM_OPEN)
			return item;
	}
	return -1;
}

static void
call_handler(void *arg)
{
	Processor *processor = arg;
	int next = next_open_item(processor);

	processor->outer = running;
	running = processor;
	PG_TRY();
	{
		processor->handler(&processor->message, processor->arg);
	}
	PG_FINALLY();
	{
		running = processor->outer;
	}
	PG_END_TRY();
	if (next >= 0 && processor->consumed.batch->items[next].state == ITEM_DONE)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("a handler cannot call outbox.ack() for events that it has not been given"),
				 errhint("Leave the call out: an event is done when its handler returns.")));
	if (processor->checks_each)
	{
		set_all_constraints(false);
		set_all_constraints(true);
	}
}

static void
set_aside(const pg_uuid_t *delivery_id, int item, const ErrorData *error)
{
	const char *message = psprintf("%s (SQLSTATE %s)", error->message, unpack_sql_state(error->sqlerrcode));
	HandBack how = {.failed = true, .delay = AFTER_BACKOFF, .error = clip_error(message, (int) strlen(message))};
	Delivery delivery = delivery_open(delivery_id, NULL, false);
	Selection selection = {0};

	selection_add(&selection, item);
	delivery_hand_back(&delivery, &selection, how);
}

static void
process_item(Processor *processor, int item)
{
	Batch *batch = processor->consumed.batch;
	ErrorData *error;

	processor->item = item;
	error = try_in_subtransaction(call_handler, processor);
	if (error == NULL)
	{
		/* A handler may also answer for its own event. */
		if (batch->items[item].state == ITEM_OPEN)
			batch_settle(batch, item, ITEM_DONE);
		processor->succeeded += batch->items[item].state == ITEM_DONE;
	}
	else if (error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE && IsolationUsesXactSnapshot())
		ReThrowError(error);
	else
		set_aside(&processor->consumed.delivery_id, item, error);
}

static void
process_items(Processor *processor)
{
	Tuplestorestate *messages = processor->request.messages;
	TupleTableSlot *slot = MakeSingleTupleTableSlot(processor->request.message_type, &TTSOpsMinimalTuple);
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "outbox process", ALLOCSET_DEFAULT_SIZES);

	processor->succeeded = 0;
	tuplestore_rescan(messages);
	for (int item = processor->consumed.first; tuplestore_gettupleslot(messages, true, false, slot); item++)
	{
		MemoryContext caller;

		CHECK_FOR_INTERRUPTS();
		if (processor->consumed.batch->items[item].state != ITEM_OPEN)
			continue;
		slot_getallattrs(slot);
		memcpy(processor->message.values, slot->tts_values, sizeof(processor->message.values));
		memcpy(processor->message.nulls, slot->tts_isnull, sizeof(processor->message.nulls));
		caller = MemoryContextSwitchTo(scratch);
		process_item(processor, item);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	ExecDropSingleTupleTableSlot(slot);
}

static void
process_and_rehearse(void *arg)
{
	Processor *processor = arg;
	ErrorData *error;

	process_items(processor);
	error = rehearse_deferred_constraints();
	processor->would_not_commit = error != NULL;
	if (error != NULL)
		ReThrowError(error);
}

/*
 * An event that breaks a deferred constraint would fail every commit and never
 * be blamed.  If the batch does, it is done again with a check after each
 * event, unless the caller's own work was at fault.
 */
static void
process_minding_constraints(Processor *processor)
{
	ErrorData *error = try_in_subtransaction(process_and_rehearse, processor);

	if (error == NULL)
		return;
	if (!processor->would_not_commit)
		ReThrowError(error);
	processor->checks_each = rehearse_deferred_constraints() == NULL;
	process_items(processor);
}

/* Returns how many events it took. */
static int
process_batch(Processor *processor)
{
	TakeRequest *request = &processor->request;
	pg_uuid_t delivery_id;

	request->messages = tuplestore_begin_heap(false, false, work_mem);
	if (take_batch(request, &delivery_id) && consumed_find(&delivery_id, &processor->consumed))
	{
		if (request->internal)
			process_items(processor);
		else
			process_minding_constraints(processor);
	}
	tuplestore_end(request->messages);
	return processor->consumed.end - processor->consumed.first;
}

int
process_internal(const char *subscription, const char *topic_pattern, int max_events, MessageHandler handler, void *arg)
{
	Processor processor = {.handler = handler, .arg = arg};

	processor.request = (TakeRequest){.internal = true, .max_events = max_events};
	processor.request.subscription = cstring_to_text(subscription);
	processor.request.message_type = lookup_message_type();
	subscribe_internal(processor.request.subscription, cstring_to_text(topic_pattern));
	return process_batch(&processor);
}

static void
call_sql_handler(const Message *message, void *arg)
{
	SqlHandler *handler = arg;
	HeapTuple row = heap_form_tuple(handler->message_type, (Datum *) message->values, (bool *) message->nulls);
	bool isnull;
	Datum result = handler_call(&handler->function, HeapTupleGetDatum(row), &isnull);

	/* Its author may mean that the event failed, so it must not count as done. */
	if (handler->returns_boolean && !isnull && !DatumGetBool(result))
		ereport(ERROR,
				(errcode(ERRCODE_DATA_EXCEPTION),
				 errmsg("handler %s returned false, which does not count as success",
						quoted_cstring(get_func_name(handler->function.fn_oid))),
				 errhint("Return void, and raise an error to fail an event.")));
}

PG_FUNCTION_INFO_V1(outbox_process);
Datum
outbox_process(PG_FUNCTION_ARGS)
{
	SqlHandler handler;
	Processor processor = {.handler = call_sql_handler, .arg = &handler};
	const text *handler_name;

	processor.request.subscription = arg_name(fcinfo, 0, "subscription");
	handler_name = arg_name(fcinfo, 1, "handler");
	processor.request.max_events = arg_positive(fcinfo, 2, "max_events");
	access_require(CAP_CONSUME, processor.request.subscription);
	require_writable("process");
	process_require_not_handling(processor.request.subscription, "process");

	processor.request.message_type = handler.message_type = lookup_message_type();
	handler_lookup(&handler.function, handler_name, handler.message_type->tdtypeid, InvalidOid);
	handler.returns_boolean = getBaseType(get_func_rettype(handler.function.fn_oid)) == BOOLOID;
	(void) process_batch(&processor);
	PG_RETURN_INT32(processor.succeeded);
}
