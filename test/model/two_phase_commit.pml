/*
 * Two-phase commit as src/global does it, and three tempting changes to it.
 *
 *   check: holds
 *   check: holds -DEVENTUALLY_CALM
 *   check: fails -DABORT_ON_TIMEOUT
 *   check: fails -DCOMMIT_ON_TIMEOUT
 *   check: holds -DTHREE_PHASE
 *   check: fails -DTHREE_PHASE -DPARTITION
 *   check: fails -DNO_BARRIER
 *   check: fails -DNO_ROW_LOCK
 *   check: fails -DEVENTUALLY_CALM -DNO_SWEEP
 *
 * The property is that no branch commits while another aborts.  With
 * EVENTUALLY_CALM the faults are finite, and every run must also end with no
 * branch left prepared.
 *
 * Time is not modelled: a timeout may fire at any moment.
 */

#define N 2

mtype = {none, working, prepared, precommitted, committed, aborted, commit, abort};

mtype branch[N] = working;

#define ALL(state) (branch[0] == state && branch[1] == state)
#define ANY(state) (branch[0] == state || branch[1] == state)

/* Every change of a branch goes through here. */
inline become(b, state)
{
	branch[b] = state;
	assert(!(ANY(committed) && ANY(aborted)))
}

#ifndef THREE_PHASE

#ifdef EVENTUALLY_CALM
byte faults_left = 3;
#define MAY_FAIL (faults_left > 0)
#define COUNT_FAULT faults_left--
#else
#define MAY_FAIL true
#define COUNT_FAULT skip
#endif

mtype decision = none;	/* as other backends see it */
bool durable = false;	/* flushed, and on the synchronous standby */
bool row_locked = false;
bool finished[N];		/* the coordinator's record of each branch */
mtype in_flight[N] = none;	/* COMMIT PREPARED or ROLLBACK PREPARED, on its way */

/* What the coordinator's backends hold in memory, and lose when it crashes. */
bool decider_alive = true;
mtype resolver_read[N] = none;

/* The client's connection to a participant, and that participant. */
active [N] proctype participant()
{
	byte b = _pid;

end:
	do
	:: atomic { branch[b] == working -> become(b, prepared) }

	/* A crash of the client or of the participant rolls back what is not prepared. */
	:: atomic { branch[b] == working -> become(b, aborted) }

	/* For a branch that is not prepared, the statement fails and changes nothing. */
	:: atomic {
			in_flight[b] != none ->
			if
			:: branch[b] == prepared && in_flight[b] == commit -> become(b, committed)
			:: branch[b] == prepared && in_flight[b] == abort -> become(b, aborted)
			:: else
			fi;
			in_flight[b] = none;
			if
			:: finished[b] = true
			:: MAY_FAIL -> COUNT_FAULT	/* the answer is lost */
			fi
		}
	:: atomic { in_flight[b] != none && MAY_FAIL -> COUNT_FAULT; in_flight[b] = none }	/* the statement is lost */

#ifdef ABORT_ON_TIMEOUT
	:: atomic { branch[b] == prepared -> become(b, aborted) }
#endif
#ifdef COMMIT_ON_TIMEOUT
	:: atomic { branch[b] == prepared -> become(b, committed) }
#endif
	od
}

/* outbox.decide(id, 'commit').  The client may also die before it gets here. */
active proctype decider()
{
	if
	:: atomic { !row_locked && decision == none -> row_locked = true }
	:: goto done
	fi;

	/* The participants are asked one after the other. */
	if
	:: branch[0] == prepared ->
		if
		:: branch[1] == prepared ->
			atomic {
				if
				:: decider_alive -> decision = commit
				:: else
				fi
			}
		:: skip
		fi
	:: skip
	fi;
	row_locked = false;
done:
	skip
}

/* The timeout, or outbox.decide(id, 'abort'). */
active proctype timer()
{
end:
	do
#ifdef NO_ROW_LOCK
	:: atomic { decision == none -> decision = abort }
#else
	:: atomic { decision == none && !row_locked -> decision = abort }
#endif
	od
}

/* The coordinator's disk and standby, and its crash or failover. */
active proctype coordinator()
{
end:
	do
	:: atomic { decision != none && !durable -> durable = true }
	:: atomic {
			MAY_FAIL -> COUNT_FAULT;
			decider_alive = false;
			resolver_read[0] = none;
			resolver_read[1] = none;
			if
			:: !durable -> decision = none
			:: else
			fi;

			/* That a branch finished is recorded with synchronous_commit off. */
			if
			:: finished[0] = false; finished[1] = false
			:: durable
			fi
		}
	od
}

/* outbox.resolve() and maintenance.  Each branch is visited on its own. */
active [N] proctype resolver()
{
	byte b = _pid % N;

end:
	do
	:: atomic { decision != none && !finished[b] && resolver_read[b] == none && in_flight[b] == none -> resolver_read[b] = decision }
#ifdef NO_BARRIER
	:: atomic { resolver_read[b] != none -> in_flight[b] = resolver_read[b]; resolver_read[b] = none }
#else
	:: atomic { resolver_read[b] != none && durable -> in_flight[b] = resolver_read[b]; resolver_read[b] = none }
#endif
#ifndef NO_SWEEP
	:: atomic { finished[b] && branch[b] == prepared -> finished[b] = false }
#endif
	od
}

#ifdef EVENTUALLY_CALM
/* SPIN's "timeout" is true when nothing else can move. */
active proctype auditor()
{
	timeout -> assert(ALL(committed) || ALL(aborted))
}
#endif

#else

/*
 * Three-phase commit.  The coordinator may crash after any step.  Participants
 * that no longer hear it settle the outcome among those they can still reach:
 * commit if one of them has got as far as precommitted, and otherwise abort.
 */
bool coordinator_silent = false;

active proctype coordinator()
{
	if
	:: ALL(prepared) ->
		if
		:: become(0, precommitted) ->
			if
			:: become(1, precommitted) ->
				if
				:: atomic { become(0, committed) }
				:: skip
				fi
			:: skip
			fi
		:: skip
		fi
	:: skip
	fi;
	coordinator_silent = true
}

active [N] proctype participant()
{
	byte b = _pid % N;

	if
	:: atomic { become(b, prepared) }
	:: atomic { become(b, aborted) }
	fi;

	atomic {
		coordinator_silent ->
		if
		:: ANY(precommitted) || ANY(committed) -> become(b, committed)
		:: !ANY(precommitted) && !ANY(committed) -> become(b, aborted)
#ifdef PARTITION
		/* Cut off from the other, it goes by its own state. */
		:: branch[b] == precommitted -> become(b, committed)
		:: branch[b] == prepared -> become(b, aborted)
#endif
		fi
	}
}

#endif
