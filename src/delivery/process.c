/*
 * process.c
 *	  Consuming a batch through a handler, each event in a subtransaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/access.h"
#include "core/args.h"
#include "core/handler.h"
#include "core/transaction.h"
#include "delivery/consumed.h"
#include "delivery/delivery.h"
#include "delivery/process.h"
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
	Message message;
	int taken;
	int succeeded;
} Processor;

typedef struct SqlHandler
{
	FmgrInfo function;
	TupleDesc message_type;
} SqlHandler;

static TupleDesc
lookup_message_type(void)
{
	return lookup_rowtype_tupdesc_copy(get_rel_type_id(store_lookup("message")), -1);
}

static void
call_handler(void *arg)
{
	Processor *processor = arg;

	processor->handler(&processor->message, processor->arg);
}

static void
set_aside(const pg_uuid_t *delivery_id, int item, const ErrorData *error)
{
	const char *message = psprintf("%s (SQLSTATE %s)", error->message, unpack_sql_state(error->sqlerrcode));
	HandBack how = {.failed = true, .delay = AFTER_BACKOFF, .error = clip_error(message, (int) strlen(message))};
	Delivery delivery = delivery_open(delivery_id, NULL);
	Selection selection = {0};

	selection_add(&selection, item);
	hand_back(delivery.lane, delivery.batch, &selection, &how);
	delivery_close(&delivery, true);
}

static void
process_item(Processor *processor, const Consumed *consumed, int item)
{
	ErrorData *error = try_in_subtransaction(call_handler, processor);

	/* A handler may also nack its own event. */
	if (error == NULL)
		processor->succeeded += consumed->batch->items[item].state != ITEM_RETURNED;
	else if (error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE && IsolationUsesXactSnapshot())
		ReThrowError(error);
	else
		set_aside(&consumed->delivery_id, item, error);
}

static void
process_batch(Processor *processor)
{
	TakeRequest *request = &processor->request;
	pg_uuid_t delivery_id;
	Consumed consumed;

	request->messages = tuplestore_begin_heap(false, false, work_mem);
	if (take_batch(request, &delivery_id) && consumed_find(&delivery_id, &consumed))
	{
		TupleTableSlot *slot = MakeSingleTupleTableSlot(request->message_type, &TTSOpsMinimalTuple);
		MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "outbox process", ALLOCSET_DEFAULT_SIZES);

		processor->taken = consumed.end - consumed.first;
		for (int item = consumed.first; tuplestore_gettupleslot(request->messages, true, false, slot); item++)
		{
			MemoryContext caller;

			CHECK_FOR_INTERRUPTS();
			if (consumed.batch->items[item].state != ITEM_OPEN)
				continue;
			slot_getallattrs(slot);
			memcpy(processor->message.values, slot->tts_values, sizeof(processor->message.values));
			memcpy(processor->message.nulls, slot->tts_isnull, sizeof(processor->message.nulls));
			caller = MemoryContextSwitchTo(scratch);
			process_item(processor, &consumed, item);
			MemoryContextSwitchTo(caller);
			MemoryContextReset(scratch);
		}
		MemoryContextDelete(scratch);
		ExecDropSingleTupleTableSlot(slot);
	}
	tuplestore_end(request->messages);
}

int
process_internal(const char *subscription, const char *topic_pattern, int max_events, MessageHandler handler, void *arg)
{
	Processor processor = {.handler = handler, .arg = arg};

	processor.request = (TakeRequest){.subscription = cstring_to_text(subscription), .internal = true, .max_events = max_events};
	processor.request.message_type = lookup_message_type();
	subscribe_internal(processor.request.subscription, cstring_to_text(topic_pattern));
	process_batch(&processor);
	return processor.taken;
}

static void
call_sql_handler(const Message *message, void *arg)
{
	SqlHandler *handler = arg;
	HeapTuple row = heap_form_tuple(handler->message_type, (Datum *) message->values, (bool *) message->nulls);
	bool isnull;

	(void) handler_call(&handler->function, HeapTupleGetDatum(row), &isnull);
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

	processor.request.message_type = handler.message_type = lookup_message_type();
	handler_lookup(&handler.function, handler_name, handler.message_type->tdtypeid, InvalidOid);
	process_batch(&processor);
	PG_RETURN_INT32(processor.succeeded);
}
