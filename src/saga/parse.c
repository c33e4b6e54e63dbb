/*
 * parse.c
 *	  Reading the steps given to define_saga.
 */
#include "postgres.h"

#include "core/args.h"
#include "core/json.h"
#include "core/names.h"
#include "mb/pg_wchar.h"
#include "saga/definition.h"
#include "saga/function.h"
#include "utils/builtins.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#define DEFAULT_TIMEOUT (30 * USECS_PER_SEC)
#define DEFAULT_ATTEMPTS 5
#define STEP_EXAMPLE "{\"name\": \"charge\", \"action\": {\"topic\": \"payments\"}}"

/* Reads a value into the step, or raises an error that says what is wrong with the value. */
typedef void (*FieldReader)(StepDefinition *step, JsonbValue *value);

static void refuse(const char *problem, const char *hint) pg_attribute_noreturn();

static void
refuse(const char *problem, const char *hint)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", problem), errhint("%s", hint)));
}

static bool
is_object(const JsonbValue *value)
{
	return value->type == jbvBinary && JsonContainerIsObject(value->val.binary.data);
}

static text *
string_of(const JsonbValue *value, const char *what)
{
	if (value->type != jbvString)
		refuse(psprintf("%s must be a string", what), "Put it in double quotes.");
	return check_text(PointerGetDatum(cstring_to_text_with_len(value->val.string.val, value->val.string.len)),
					  what, MAX_NAME_BYTES);
}

static void
read_name(StepDefinition *step, JsonbValue *value)
{
	step->name = string_of(value, "the name");
}

static void
read_operation(Operation *operation, JsonbValue *value)
{
	const char *hint = "Write {\"topic\": \"...\"} or {\"function\": \"schema.name\"}.";
	JsonbIterator *members;
	JsonbValue key;
	JsonbValue member;

	if (!is_object(value))
		refuse("it must be an object", hint);
	members = JsonbIteratorInit(value->val.binary.data);
	(void) JsonbIteratorNext(&members, &key, true);
	while (JsonbIteratorNext(&members, &key, true) == WJB_KEY)
	{
		char *name = text_to_cstring(string_of(&key, "a member's name"));
		bool is_topic = strcmp(name, "topic") == 0;

		if (!is_topic && strcmp(name, "function") != 0)
			refuse(psprintf("unknown member %s", quoted_cstring(name)), hint);
		(void) JsonbIteratorNext(&members, &member, true);
		if (member.type != jbvNull)
			*(is_topic ? &operation->topic : &operation->function) = string_of(&member, is_topic ? "the topic" : "the function");
	}
	if ((operation->topic == NULL) == (operation->function == NULL))
		refuse("it needs exactly one of \"topic\" and \"function\"", hint);
	if (operation->topic != NULL && text_has_prefix(operation->topic, RESERVED_PREFIX))
		refuse(psprintf("topic %s is reserved", quoted(operation->topic)), "Choose a topic that does not begin with \"outbox.\".");
}

static void
read_action(StepDefinition *step, JsonbValue *value)
{
	read_operation(&step->action, value);
}

static void
read_compensation(StepDefinition *step, JsonbValue *value)
{
	read_operation(&step->compensation, value);
}

static void
read_timeout(StepDefinition *step, JsonbValue *value)
{
	const char *hint = "Give an interval with its unit, such as \"30s\" or \"2 minutes\".";
	Datum interval;

	if (value->type != jbvString)
		refuse("it must be a string", hint);
	interval = DirectFunctionCall3(interval_in, CStringGetDatum(text_to_cstring(string_of(value, "the timeout"))),
								   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	step->timeout = interval_microseconds(DatumGetIntervalP(interval));
	if (step->timeout <= 0)
		refuse("it must be longer than zero", hint);
}

static void
read_attempts(StepDefinition *step, JsonbValue *value)
{
	if (value->type == jbvNumeric)
	{
		Datum number = NumericGetDatum(value->val.numeric);

		step->attempts = DatumGetInt32(DirectFunctionCall1(numeric_int4, number));
		if (step->attempts > 0 && DatumGetBool(DirectFunctionCall2(numeric_eq, number, NumericGetDatum(int64_to_numeric(step->attempts)))))
			return;
	}
	refuse("it must be a whole number greater than zero", "Give 1 or more, without quotes.");
}

static void
read_pivot(StepDefinition *step, JsonbValue *value)
{
	if (value->type != jbvBool)
		refuse("it must be true or false", "Write it without quotes.");
	step->pivot = value->val.boolean;
}

static void
read_unknown(StepDefinition *step, JsonbValue *value)
{
	refuse("there is no such field", "A step has \"name\", \"action\", \"compensation\", \"timeout\", \"attempts\" and \"pivot\".");
}

static void
read_missing(StepDefinition *step, JsonbValue *value)
{
	refuse("it is required", "The least that a step has is " STEP_EXAMPLE ".");
}

static void
read_repeated_name(StepDefinition *step, JsonbValue *value)
{
	refuse("an earlier step has the same name", "Results are kept by name, so give each step its own.");
}

static FieldReader
reader_for(const char *field)
{
	static const struct
	{
		const char *field;
		FieldReader reader;
	} readers[] = {
		{"name", read_name},
		{"action", read_action},
		{"compensation", read_compensation},
		{"timeout", read_timeout},
		{"attempts", read_attempts},
		{"pivot", read_pivot},
	};

	for (size_t i = 0; i < lengthof(readers); i++)
	{
		if (strcmp(field, readers[i].field) == 0)
			return readers[i].reader;
	}
	return read_unknown;
}

/* Whatever error the reader raises comes out naming the step and the field. */
static void
read_field(StepDefinition *step, int number, const char *field, FieldReader reader, JsonbValue *value)
{
	MemoryContext memory = CurrentMemoryContext;

	PG_TRY();
	{
		reader(step, value);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
		error->message = psprintf("step %d%s, field %s: %s", number, step->name == NULL ? "" : psprintf(" (%s)", quoted(step->name)),
								  quoted_cstring(field), error->message);
		if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_DATA_EXCEPTION)
			error->sqlerrcode = ERRCODE_INVALID_PARAMETER_VALUE;
		else if (error->sqlerrcode == ERRCODE_UNDEFINED_SCHEMA)
			error->sqlerrcode = ERRCODE_UNDEFINED_OBJECT;
		ReThrowError(error);
	}
	PG_END_TRY();
}

static StepDefinition *
parse_step(JsonbValue *object, int number)
{
	StepDefinition *step = palloc0(sizeof(StepDefinition));
	JsonbIterator *members;
	JsonbValue *name;
	JsonbValue key;
	JsonbValue value;

	if (!is_object(object))
		refuse(psprintf("step %d must be an object", number), "The least that a step has is " STEP_EXAMPLE ".");
	step->timeout = DEFAULT_TIMEOUT;
	step->attempts = DEFAULT_ATTEMPTS;

	/* The name comes first, so that every other error can show it. */
	name = json_member(object->val.binary.data, "name");
	if (name != NULL)
		read_field(step, number, "name", read_name, name);

	members = JsonbIteratorInit(object->val.binary.data);
	(void) JsonbIteratorNext(&members, &key, true);
	while (JsonbIteratorNext(&members, &key, true) == WJB_KEY)
	{
		char *field = pnstrdup(key.val.string.val, pg_mbcliplen(key.val.string.val, key.val.string.len, MAX_NAME_BYTES));
		FieldReader reader = reader_for(field);

		(void) JsonbIteratorNext(&members, &value, true);
		if (value.type != jbvNull || reader == read_unknown)
			read_field(step, number, field, reader, &value);
	}
	if (step->name == NULL || !operation_exists(&step->action))
		read_field(step, number, step->name == NULL ? "name" : "action", read_missing, NULL);
	return step;
}

List *
steps_parse(Jsonb *steps)
{
	List *parsed = NIL;

	if (!JB_ROOT_IS_ARRAY(steps) || JB_ROOT_IS_SCALAR(steps) || JB_ROOT_COUNT(steps) == 0)
		refuse("steps must be a JSON array of at least one step", "The least that a saga has is [" STEP_EXAMPLE "].");
	if (JB_ROOT_COUNT(steps) > MAX_SAGA_STEPS)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("the saga has too many steps"),
				 errdetail("It has %u, and the limit is %d.", JB_ROOT_COUNT(steps), MAX_SAGA_STEPS),
				 errhint("Let a step start another saga.")));

	for (int i = 0; i < (int) JB_ROOT_COUNT(steps); i++)
	{
		StepDefinition *step = parse_step(getIthJsonbValueFromContainer(&steps->root, i), i + 1);
		ListCell *cell;

		foreach(cell, parsed)
		{
			if (text_equal(((StepDefinition *) lfirst(cell))->name, step->name))
				read_field(step, i + 1, "name", read_repeated_name, NULL);
		}
		parsed = lappend(parsed, step);
	}
	return parsed;
}

static void
resolve_action(StepDefinition *step, JsonbValue *unused)
{
	function_resolve(&step->action);
}

static void
resolve_compensation(StepDefinition *step, JsonbValue *unused)
{
	function_resolve(&step->compensation);
}

bool
steps_resolve(List *steps)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, steps)
	{
		StepDefinition *step = lfirst(cell);

		if (step->action.function != NULL)
			read_field(step, foreach_current_index(cell) + 1, "action", resolve_action, NULL);
		if (step->compensation.function != NULL)
			read_field(step, foreach_current_index(cell) + 1, "compensation", resolve_compensation, NULL);
		found |= step->action.function != NULL || step->compensation.function != NULL;
	}
	return found;
}
