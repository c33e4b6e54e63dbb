/*
 * participant.c
 *	  A 2PC participant, and how a role may connect to it.
 *
 * The rules are postgres_fdw's.  A role that is not a superuser must prove
 * itself with a password of its own, since otherwise it would connect with the
 * identity, password file and certificates of the server's system user.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "commands/identity.h"
#include "core/names.h"
#include "foreign/foreign.h"
#include "libpq-fe.h"
#include "mb/pg_wchar.h"
#include "twophase/participant.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

/* Room for the options that we add ourselves, and the final NULL. */
#define OWN_OPTIONS 5

int participant_timeout_ms = 5000;

/* A dump that is restored over this database keeps the transaction ids of work whose data it replaced. */
const char *
participant_xid_source(const Participant *participant, const char *server)
{
	return participant_is_local(participant) ? psprintf("%s %s", server, coordinator_fingerprint()) : server;
}

const char *
participant_describe(const Participant *participant)
{
	if (participant_is_local(participant))
		return "this database";
	return psprintf("server %s", quoted_cstring(participant->server));
}

/* Only postgres_fdw's validator keeps password_required, sslkey and the like to superusers. */
static ForeignServer *
usable_server(const char *name, Oid role)
{
	ForeignServer *server = strlen(name) < NAMEDATALEN ? GetForeignServerByName(name, true) : NULL;
	const char *validator;

	if (server == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("server %s does not exist", quoted_cstring(name)),
				 errhint("Name a postgres_fdw foreign server, or leave the participant out for this database.")));
	if (compat_server_aclcheck(server->serverid, role) != ACLCHECK_OK)
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied for foreign server %s", quoted_cstring(name)),
				 errhint("Grant USAGE on it to the role that enlists the branch.")));
	validator = get_func_name(GetForeignDataWrapper(server->fdwid)->fdwvalidator);
	if (validator == NULL || strcmp(validator, "postgres_fdw_validator") != 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("server %s is not a postgres_fdw server", quoted_cstring(name)),
				 errhint("Create the server with FOREIGN DATA WRAPPER postgres_fdw.")));
	return server;
}

static UserMapping *
mapping_for(const ForeignServer *server, Oid role)
{
	if (!SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(role), ObjectIdGetDatum(server->serverid)) &&
		!SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(InvalidOid), ObjectIdGetDatum(server->serverid)))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("role %s has no user mapping for server %s",
						quoted_cstring(GetUserNameFromId(role, false)), quoted_cstring(server->servername)),
				 errhint("Add one with CREATE USER MAPPING.")));
	return GetUserMapping(role, server->serverid);
}

static bool
is_libpq_option(const char *name)
{
	static PQconninfoOption *known = NULL;

	if (known == NULL)
		known = PQconndefaults();
	if (known == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));
	for (const PQconninfoOption *option = known; option->keyword != NULL; option++)
	{
		if (strcmp(option->keyword, name) == 0)
			return true;
	}
	return false;
}

/* Of two options with one keyword, libpq takes the later. */
static void
add_option(ConnectOptions *options, const char *keyword, const char *value)
{
	int n = 0;

	while (options->keywords[n] != NULL)
		n++;
	options->keywords[n] = keyword;
	options->values[n] = value;
}

ConnectOptions
participant_options(const Participant *participant)
{
	Oid role = get_role_oid(participant->role, false);
	ForeignServer *server = usable_server(participant->server, role);
	List *given = list_concat_copy(server->options, mapping_for(server, role)->options);
	ConnectOptions options = {
		.keywords = palloc0(sizeof(char *) * (list_length(given) + OWN_OPTIONS)),
		.values = palloc0(sizeof(char *) * (list_length(given) + OWN_OPTIONS)),
		.connect_timeout_ms = participant_timeout_ms,
		.password_required = !superuser_arg(role),
		.keep_connection = true,
	};
	bool has_password = false;
	ListCell *cell;

	add_option(&options, "fallback_application_name", "outbox");

	/* A standby's list of prepared transactions may be behind. */
	add_option(&options, "target_session_attrs", "primary");

	/* This moves libpq on from a dead host in a list, which connect_timeout does only when libpq blocks. */
	add_option(&options, "tcp_user_timeout", psprintf("%d", Max(participant_timeout_ms / 2, 1000)));

	foreach(cell, given)
	{
		DefElem *option = lfirst(cell);
		const char *value = defGetString(option);
		int seconds;

		if (strcmp(option->defname, "password_required") == 0)
			options.password_required &= defGetBoolean(option);
		else if (strcmp(option->defname, "keep_connections") == 0)
			options.keep_connection = defGetBoolean(option);
		else if (strcmp(option->defname, "password") == 0)
			has_password = value[0] != '\0';
		else if (strcmp(option->defname, "connect_timeout") == 0 &&
				 parse_int(value, &seconds, 0, NULL) && seconds > 0)
			options.connect_timeout_ms = Min(seconds, SECS_PER_HOUR) * 1000;

		if (is_libpq_option(option->defname))
			add_option(&options, option->defname, value);
	}
	add_option(&options, "client_encoding", GetDatabaseEncodingName());

	if (options.password_required && !has_password)
		ereport(ERROR,
				(errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
				 errmsg("password is required for server %s", quoted_cstring(participant->server)),
				 errdetail("Role %s is not a superuser, and its user mapping has no password.",
						   quoted_cstring(participant->role)),
				 errhint("Put a password in the mapping, or have a superuser set password_required to false there.")));
	return options;
}
