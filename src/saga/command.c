/*
 * command.c
 *	  The command that a step's function or participant is given.
 */
#include "postgres.h"

#include "commands/command.h"
#include "core/ids.h"
#include "saga/command.h"
#include "utils/builtins.h"

/* The other steps of its group are left out.  Their results come in meanwhile, and a resend must not differ. */
static Jsonb *
results_for(const Saga *saga, const Step *step)
{
	JsonObject results;

	json_begin(&results);
	for (const Step *other = saga->steps; other < saga->steps + saga->nsteps; other++)
	{
		if (other->result != (Datum) 0 && (other == step || !steps_share_group(other, step)))
			json_add_jsonb(&results, text_to_cstring(other->definition->name), DatumGetJsonbP(other->result));
	}
	return json_finish(&results);
}

Jsonb *
saga_command(const Saga *saga, const Step *step)
{
	const char *phase = step_is_undoing(step) ? "compensation" : "action";
	JsonObject command;

	/* A compensation bears its action's date, so that a participant that forgot one does not take the other as new. */
	command_begin(&command, phase, step->command_id, step->issued_at, SAGA_REPLY_TOPIC);
	json_add_text(&command, "saga", saga->name);
	json_add_text(&command, "key", saga->key);
	json_add_cstring(&command, "saga_id", uuid_to_cstring(&saga->id));
	json_add_text(&command, "step", step->definition->name);
	json_add_cstring(&command, "step_id", uuid_to_cstring(&step->id));
	json_add_bool(&command, "retriable", step_must_work(saga, step));
	json_add_jsonb(&command, "input", DatumGetJsonbP(saga->input));
	json_add_jsonb(&command, "results", results_for(saga, step));
	return json_finish(&command);
}
