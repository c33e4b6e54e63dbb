/*
 * parse.c
 *	  Reading the steps given to define_saga.
 */
#include "postgres.h"

#include "core/args.h"
#include "core/json.h"
#include "core/names.h"
#include "mb/pg_wchar.h"
#include "saga/function.h"
#include "saga/parse.h"
#include "utils/builtins.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#define DEFAULT_TIMEOUT (30 * USECS_PER_SEC)
#define DEFAULT_ATTEMPTS 5
#define STEP_EXAMPLE "{\"name\": \"charge\", \"action\": {\"topic\": \"payments\"}}"
#define LEAST_STEP_HINT "The least that a step has is " STEP_EXAMPLE "."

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
		if (member.type == jbvNull)
			continue;
		if (is_topic)
			operation->topic = string_of(&member, "the topic");
		else
			operation->function = string_of(&member, "the function");
	}
	if ((operation->topic == NULL) == (operation->function == NULL))
		refuse("it needs exactly one of \"topic\" and \"function\"", hint);
	if (operation->topic != NULL && text_has_prefix(operation->topic, RESERVED_PREFIX))
		refuse(psprintf("topic %s is reserved", quoted(operation->topic)),
			   "Choose a topic that does not begin with \"outbox.\".");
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

static int64
duration_of(const JsonbValue *value)
{
	const char *hint = "Give an interval with its unit, such as \"30s\" or \"2 minutes\".";
	Datum interval;
	int64 duration;

	if (value->type != jbvString)
		refuse("it must be a string", hint);
	interval = DirectFunctionCall3(interval_in, CStringGetDatum(text_to_cstring(string_of(value, "the duration"))),
								   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	duration = interval_microseconds(DatumGetIntervalP(interval));
	if (duration <= 0)
		refuse("it must be longer than zero", hint);
	return duration;
}

static void
read_timeout(StepDefinition *step, JsonbValue *value)
{
	step->timeout = duration_of(value);
}

static void
read_sleep(StepDefinition *step, JsonbValue *value)
{
	step->sleep = duration_of(value);
}

static void
read_await(StepDefinition *step, JsonbValue *value)
{
	step->signal = string_of(value, "the signal");
}

static void
read_attempts(StepDefinition *step, JsonbValue *value)
{
	if (value->type == jbvNumeric)
	{
		Datum number = NumericGetDatum(value->val.numeric);

		step->attempts = DatumGetInt32(DirectFunctionCall1(numeric_int4, number));
		if (step->attempts > 0 &&
			DatumGetBool(DirectFunctionCall2(numeric_eq, number, NumericGetDatum(int64_to_numeric(step->attempts)))))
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

static const struct
{
	const char *name;
	FieldReader reader;
} step_fields[] = {
	{"name", read_name},
	{"action", read_action},
	{"compensation", read_compensation},
	{"sleep", read_sleep},
	{"await", read_await},
	{"timeout", read_timeout},
	{"attempts", read_attempts},
	{"pivot", read_pivot},
};

static char *
describe_field(const StepDefinition *step, const char *field, const char *problem)
{
	const char *name = step->name == NULL ? "" : psprintf(" (%s)", quoted(step->name));

	return psprintf("step %s%s, field %s: %s", step->place, name, quoted_cstring(field), problem);
}

#define refuse_field(step, field, problem, hint) refuse(describe_field(step, field, problem), hint)

/* Whatever error the reader raises comes out naming the step and the field. */
static void
read_field(StepDefinition *step, const char *field, FieldReader reader, JsonbValue *value)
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
		error->message = describe_field(step, field, error->message);
		if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_DATA_EXCEPTION)
			error->sqlerrcode = ERRCODE_INVALID_PARAMETER_VALUE;
		else if (error->sqlerrcode == ERRCODE_UNDEFINED_SCHEMA)
			error->sqlerrcode = ERRCODE_UNDEFINED_OBJECT;
		ReThrowError(error);
	}
	PG_END_TRY();
}

/* The name of the object's next member, or NULL after the last. */
static char *
next_member(JsonbIterator **members, JsonbValue *value)
{
	JsonbValue key;
	JsonbIteratorToken token = JsonbIteratorNext(members, &key, true);

	if (token == WJB_BEGIN_OBJECT)
		token = JsonbIteratorNext(members, &key, true);
	if (token != WJB_KEY)
		return NULL;
	(void) JsonbIteratorNext(members, value, true);
	return pnstrdup(key.val.string.val, pg_mbcliplen(key.val.string.val, key.val.string.len, MAX_NAME_BYTES));
}

static void
read_fields(StepDefinition *step, JsonbContainer *object)
{
	JsonbIterator *members = JsonbIteratorInit(object);
	JsonbValue value;
	const char *field;

	while ((field = next_member(&members, &value)) != NULL)
	{
		size_t i = 0;

		while (i < lengthof(step_fields) && strcmp(field, step_fields[i].name) != 0)
			i++;
		if (i == lengthof(step_fields))
			refuse_field(step, field, "there is no such field",
						 "A step has \"name\", \"action\", \"compensation\", \"timeout\", \"attempts\" and \"pivot\", "
						 "or else \"sleep\" or \"await\".");
		if (value.type != jbvNull)
			read_field(step, field, step_fields[i].reader, &value);
	}
}

/* A step that sleeps or awaits does nothing else, so there is nothing to repeat or to undo. */
static void
check_waiting_step(const StepDefinition *step)
{
	const char *problem = step->sleep > 0 ? "a step that sleeps cannot have it" : "a step that awaits cannot have it";
	const char *hint = "A step either acts, sleeps or awaits. Write one step for each.";

	if (operation_exists(&step->action))
		refuse_field(step, "action", problem, hint);
	if (step->sleep > 0 && step->signal != NULL)
		refuse_field(step, "await", problem, hint);
	if (step->sleep > 0 && step->timeout > 0)
		refuse_field(step, "timeout", problem, "The value of \"sleep\" says how long the step lasts.");

	hint = "That field belongs to a step with an action.";
	if (operation_exists(&step->compensation))
		refuse_field(step, "compensation", problem, hint);
	if (step->attempts > 0)
		refuse_field(step, "attempts", problem, hint);
	if (step->pivot)
		refuse_field(step, "pivot", problem, hint);
}

static void
check_against_earlier(const StepDefinition *step, const List *earlier_steps)
{
	const ListCell *cell;

	if (list_length(earlier_steps) == MAX_SAGA_STEPS)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("the saga has too many steps"),
				 errdetail("The limit is %d, and each step of a group counts.", MAX_SAGA_STEPS),
				 errhint("Let a step start another saga.")));
	foreach(cell, earlier_steps)
	{
		const StepDefinition *earlier = lfirst(cell);

		if (text_equal(earlier->name, step->name))
			refuse_field(step, "name", "an earlier step has the same name",
						 "Results are kept by name, so give each step its own.");
		if (step->signal != NULL && earlier->signal != NULL && text_equal(earlier->signal, step->signal))
			refuse_field(step, "await", psprintf("step %s awaits the same signal", quoted(earlier->name)),
						 "A saga takes each signal once, so give each step its own.");
	}
}

static JsonbValue *
group_of(const JsonbValue *element)
{
	return is_object(element) ? json_member(element->val.binary.data, "parallel") : NULL;
}

/* Returns the list with that step added. */
static List *
parse_step(List *steps, const JsonbValue *element, const char *place, int group)
{
	StepDefinition *step = palloc0(sizeof(StepDefinition));
	JsonbValue *name;

	if (!is_object(element))
		refuse(psprintf("step %s must be an object", place), LEAST_STEP_HINT);
	step->place = place;
	step->group = group;

	/* The name comes first, so that every other error can show it. */
	name = json_member(element->val.binary.data, "name");
	if (name != NULL)
		read_field(step, "name", read_name, name);
	if (group_of(element) != NULL)
		refuse_field(step, "parallel", "a group cannot hold a group", "Put these steps in the outer group.");
	read_fields(step, element->val.binary.data);

	if (step->name == NULL)
		refuse_field(step, "name", "it is required", LEAST_STEP_HINT);
	if (step->sleep > 0 || step->signal != NULL)
	{
		check_waiting_step(step);
		step->attempts = 1;
	}
	else if (operation_exists(&step->action))
	{
		step->timeout = step->timeout > 0 ? step->timeout : DEFAULT_TIMEOUT;
		step->attempts = step->attempts > 0 ? step->attempts : DEFAULT_ATTEMPTS;
	}
	else
		refuse_field(step, "action", "it is required", LEAST_STEP_HINT);
	if (step->pivot && group > 0)
		refuse_field(step, "pivot", "a group cannot hold a pivot",
					 "Another step of the group could fail after it. Put the pivot after the group.");
	check_against_earlier(step, steps);
	return lappend(steps, step);
}

/* Returns the list with the group's steps added. */
static List *
parse_group(List *steps, const JsonbValue *element, int number)
{
	const char *hint = "Write {\"parallel\": [step, ...]}, and give each step its own fields.";
	const StepDefinition group = {.place = psprintf("%d", number)};
	const JsonbValue *array = group_of(element);
	JsonbIterator *members = JsonbIteratorInit(element->val.binary.data);
	JsonbValue value;
	const char *field;

	while ((field = next_member(&members, &value)) != NULL)
	{
		if (strcmp(field, "parallel") != 0)
			refuse_field(&group, field, "a group has no such field", hint);
	}
	if (array->type != jbvBinary || is_object(array) || JsonContainerSize(array->val.binary.data) == 0)
		refuse_field(&group, "parallel", "it must be an array of at least one step", hint);
	for (uint32 i = 0; i < JsonContainerSize(array->val.binary.data); i++)
		steps = parse_step(steps, getIthJsonbValueFromContainer(array->val.binary.data, i),
						   psprintf("%d.%u", number, i + 1), number);
	return steps;
}

List *
steps_parse(Jsonb *elements)
{
	List *steps = NIL;

	if (!JB_ROOT_IS_ARRAY(elements) || JB_ROOT_IS_SCALAR(elements) || JB_ROOT_COUNT(elements) == 0)
		refuse("steps must be a JSON array of at least one step", "The least that a saga has is [" STEP_EXAMPLE "].");
	for (int i = 0; i < (int) JB_ROOT_COUNT(elements); i++)
	{
		const JsonbValue *element = getIthJsonbValueFromContainer(&elements->root, i);

		if (group_of(element) != NULL)
			steps = parse_group(steps, element, i + 1);
		else
			steps = parse_step(steps, element, psprintf("%d", i + 1), 0);
	}
	return steps;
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
			read_field(step, "action", resolve_action, NULL);
		if (step->compensation.function != NULL)
			read_field(step, "compensation", resolve_compensation, NULL);
		found |= step->action.function != NULL || step->compensation.function != NULL;
	}
	return found;
}
