/*
 * compat.h
 *	  Every difference between the supported PostgreSQL versions.
 */
#ifndef OUTBOX_COMPAT_H
#define OUTBOX_COMPAT_H

#include "access/genam.h"
#include "access/heapam.h"
#include "access/nbtree.h"
#include "access/xlog.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_proc.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "replication/syncrep.h"
#include "replication/walsender_private.h"
#include "storage/proc.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/tuplestore.h"

#if PG_VERSION_NUM < 140000
#error "outbox needs PostgreSQL 14 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#if PG_VERSION_NUM < 150000
#define MarkGUCPrefixReserved(prefix) EmitWarningsOnPlaceholders(prefix)
#define compat_flush_lsn() GetFlushRecPtr()
#define compat_timeline() ThisTimeLineID
#else
#include "access/xlogrecovery.h"
#define compat_timeline() GetWALInsertionTimeLine()
#define compat_flush_lsn() GetFlushRecPtr(NULL)
#endif

#if PG_VERSION_NUM < 160000
#define compat_relation_file(relation) ((relation)->rd_node)
#define compat_can_set_role(member, role) is_member_of_role(member, role)
#define compat_function_aclcheck(oid, role) pg_proc_aclcheck(oid, role, ACL_EXECUTE)
#define compat_server_aclcheck(oid, role) pg_foreign_server_aclcheck(oid, role, ACL_USAGE)
#else
#define compat_relation_file(relation) ((relation)->rd_locator)
#define compat_can_set_role(member, role) member_can_set_role(member, role)
#define compat_function_aclcheck(oid, role) object_aclcheck(ProcedureRelationId, oid, role, ACL_EXECUTE)
#define compat_server_aclcheck(oid, role) object_aclcheck(ForeignServerRelationId, oid, role, ACL_USAGE)
#endif

#if PG_VERSION_NUM < 170000
#define compat_local_xid() (MyProc->lxid)
#define compat_create_wait_set(nevents) CreateWaitEventSet(CurrentMemoryContext, nevents)
#else
#define compat_local_xid() (MyProc->vxid.lxid)
#define compat_create_wait_set(nevents) CreateWaitEventSet(NULL, nevents)
#endif

#if PG_VERSION_NUM < 180000
#define compat_index_beginscan(heap, index, snapshot, nkeys) index_beginscan(heap, index, snapshot, nkeys, 0)
#define compat_transaction_has_ended(xid) ConditionalXactLockTableWait(xid)
#else
#define pg_attribute_noreturn() __attribute__((noreturn))
#define compat_transaction_has_ended(xid) ConditionalXactLockTableWait(xid, false)
#define compat_index_beginscan(heap, index, snapshot, nkeys) index_beginscan(heap, index, snapshot, NULL, nkeys, 0)
#endif

/* Whether a ModifyTableState is that of a MERGE with both an INSERT and an UPDATE. */
#if PG_VERSION_NUM < 150000
#define compat_is_upserting_merge(write) false
#else
#define compat_is_upserting_merge(write) \
	(((write)->mt_merge_subcommands & MERGE_INSERT) != 0 && ((write)->mt_merge_subcommands & MERGE_UPDATE) != 0)
#endif

/* Of an ExecutorRun hook. */
#if PG_VERSION_NUM < 180000
#define COMPAT_EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count, bool execute_once
#define COMPAT_EXECUTOR_RUN_ARGUMENTS query, direction, count, execute_once
#else
#define COMPAT_EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count
#define COMPAT_EXECUTOR_RUN_ARGUMENTS query, direction, count
#endif

static inline void
compat_heap_update(Relation heap, ItemPointer tid, HeapTuple tuple)
{
#if PG_VERSION_NUM < 160000
	simple_heap_update(heap, tid, tuple);
#else
	TU_UpdateIndexes indexes;

	simple_heap_update(heap, tid, tuple, &indexes);
#endif
}

/* The shared flag follows a reload even while a statement runs.  The minor releases of May 2025 changed it. */
static inline bool
compat_sync_standbys_defined(void)
{
#ifdef SYNC_STANDBY_DEFINED
	bits8 status = WalSndCtl->sync_standbys_status;

	if (status & SYNC_STANDBY_INIT)
		return (status & SYNC_STANDBY_DEFINED) != 0;
#else
	if (WalSndCtl->sync_standbys_defined)
		return true;
#endif
	return SyncRepStandbyNames != NULL && SyncRepStandbyNames[0] != '\0';
}

/* Has "request" called at the time when a preloaded library may ask for shared memory. */
#if PG_VERSION_NUM < 150000
#define compat_hook_shmem_request(request, previous) ((void) (previous), (request) ())
#else
#define compat_hook_shmem_request(request, previous) ((previous) = shmem_request_hook, shmem_request_hook = (request))
#endif

/* Sets a set-returning function up to return a tuplestore, and gives its result. */
static inline ReturnSetInfo *
compat_materialize(FunctionCallInfo fcinfo)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

#if PG_VERSION_NUM < 150000
	MemoryContext caller;

	if (result == NULL || !IsA(result, ReturnSetInfo) || !(result->allowedModes & SFRM_Materialize))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("set-valued function called in context that cannot accept a set")));
	caller = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);
	if (get_call_result_type(fcinfo, NULL, &result->setDesc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	result->returnMode = SFRM_Materialize;
	result->setResult = tuplestore_begin_heap((result->allowedModes & SFRM_Materialize_Random) != 0, false, work_mem);
	MemoryContextSwitchTo(caller);
#else
	InitMaterializedSRF(fcinfo, 0);
#endif
	return result;
}

#endif
