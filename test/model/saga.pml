/*
 * The saga machine of src/saga/machine.c, with the barrier at its participants,
 * and six tempting changes to them.
 *
 *   check: holds
 *   check: fails -DUNDO_ONLY_WHAT_ANSWERED
 *   check: fails -DABANDON_UNANSWERED
 *   check: fails -DUNDO_UNKNOWN_PIVOT
 *   check: fails -DONE_ID_FOR_BOTH_PHASES
 *   check: fails -DNO_BARRIER
 *   check: fails -DCALL_COMMITS_ALONE
 *
 * The saga has these steps, of which 1 to 3 are a parallel group:
 *
 *   0  topic, with a compensation     3  function, with a compensation
 *   1  topic, with a compensation     4  topic, the pivot
 *   2  topic, with none               5  topic, after the pivot
 *
 * A message that was sent may arrive at any later time, any number of times, or
 * never.  So a resend changes nothing, and only a step's last attempt is
 * modelled.  A timeout, a cancel or an operator's retry may come at any moment.
 * Each move is a transaction, so a crash leaves either all of it or nothing.
 *
 * The properties are in check_properties() and take_effect().
 */

#define STEPS 6
#define FUNCTION 3
#define PIVOT 4
#define FIRST(s) ((s) >= 1 && (s) <= 3 -> 1 : (s))
#define LAST(s) ((s) >= 1 && (s) <= 3 -> 3 : (s))
#define HAS_COMPENSATION(s) ((s) != 2 && (s) != 5)

mtype = {pending, running, done, failed, unknown, compensating, compensated, completed};

/* The orchestrator. */
mtype outcome = running;
mtype state[STEPS] = pending;
bool is_active[STEPS], in_flight[STEPS], stuck[STEPS];
byte stage;
bool turned_back;

#define UNDOING(s) (state[s] == compensating)
#define MUST_WORK(s) (UNDOING(s) || (s) > PIVOT)
#define ANY(flag) (flag[0] || flag[1] || flag[2] || flag[3] || flag[4] || flag[5])

/* The network: a bit for each step and phase. */
#define MESSAGE(s, undo) (2 * (s) + (undo))
bool sent[2 * STEPS], said_ok[2 * STEPS], said_no[2 * STEPS];

/* The participants: each one's barrier, and what it has really done. */
mtype barrier[STEPS] = pending;
byte applied[STEPS], undone[STEPS];

byte i, j;

inline take_effect(s, undo)
{
	if
	:: undo -> undone[s]++
	:: else -> applied[s]++
	fi;

	/* Nothing happens twice, nothing is undone that was not done, and nothing is undone after the pivot. */
	assert(applied[s] <= 1 && undone[s] <= applied[s]);
	assert(!(undo && applied[PIVOT]));

	/* No step takes effect once the steps that it builds on are being undone. */
	assert(undo || s == 0 || !sent[MESSAGE(0, 1)])
}

inline check_properties()
{
	for (j : 0 .. STEPS - 1)
	{
		assert(outcome != completed || (applied[j] == 1 && undone[j] == 0));
		assert(outcome != compensated || !HAS_COMPENSATION(j) || applied[j] == undone[j])
	}
	assert(!(turned_back && applied[PIVOT]));

	/* An unfinished saga always has a step with a timer, or one that is stuck. */
	assert((outcome == running) == ANY(is_active));
	j = 0
}

inline begin(s, phase)
{
	state[s] = phase;
	is_active[s] = true;
	stuck[s] = false;
	in_flight[s] = (s != FUNCTION);
	sent[MESSAGE(s, UNDOING(s))] = true
}

inline end_step(s, how)
{
	state[s] = how;
	is_active[s] = false;
	in_flight[s] = false;
	stuck[s] = false
}

inline turn_back()
{
	if
	:: !turned_back ->
		turned_back = true;
		for (j : FIRST(stage) .. LAST(stage))
		{
			if
			:: is_active[j] && j == FUNCTION -> end_step(j, pending)
			:: else ->
				if
#ifdef UNDO_ONLY_WHAT_ANSWERED
				:: state[j] == running && HAS_COMPENSATION(j) -> end_step(j, pending)
#endif
#ifdef ABANDON_UNANSWERED
				:: state[j] == running && !HAS_COMPENSATION(j) -> end_step(j, pending)
#endif
				:: state[j] != failed && HAS_COMPENSATION(j) -> begin(j, compensating)
				:: else
				fi
			fi
		}
	:: else
	fi
}

inline begin_stage()
{
	for (j : FIRST(stage) .. LAST(stage))
	{
		if
		:: !turned_back -> begin(j, running)
		:: turned_back && HAS_COMPENSATION(j) -> begin(j, compensating)
		:: else
		fi
	}
}

inline advance()
{
	do
	:: ANY(is_active) || outcome != running -> break
	:: else ->
		if
		:: turned_back && stage == 0 -> outcome = compensated
		:: turned_back && stage > 0 -> stage = FIRST(FIRST(stage) - 1); begin_stage()
		:: !turned_back && stage == STEPS - 1 -> outcome = completed
		:: else -> stage = LAST(stage) + 1; begin_stage()
		fi
	od
}

inline succeed(s)
{
	end_step(s, (UNDOING(s) -> compensated : done))
}

inline fail(s)
{
	in_flight[s] = false;
	if
	:: MUST_WORK(s) -> stuck[s] = true
	:: else -> end_step(s, failed); turn_back()
	fi
}

inline time_out(s)
{
	state[s] = (UNDOING(s) -> compensating : unknown);
	if
#ifdef UNDO_UNKNOWN_PIVOT
	:: MUST_WORK(s) || !HAS_COMPENSATION(s) -> stuck[s] = true
#else
	:: MUST_WORK(s) || !HAS_COMPENSATION(s) || s == PIVOT -> stuck[s] = true
#endif
	:: else -> turn_back()
	fi
}

/* A failure is recorded, so that a later copy cannot work, unless the saga will only try again. */
inline receive_action(s)
{
	if
	:: barrier[s] == pending -> take_effect(s, 0); barrier[s] = done; said_ok[MESSAGE(s, 0)] = true
	:: barrier[s] == pending -> barrier[s] = (s > PIVOT -> pending : failed); said_no[MESSAGE(s, 0)] = true
	:: barrier[s] == done -> said_ok[MESSAGE(s, 0)] = true
	:: else -> said_no[MESSAGE(s, 0)] = true
	fi
}

inline receive_compensation(s)
{
	if
	:: barrier[s] == done -> take_effect(s, 1); barrier[s] = compensated; said_ok[MESSAGE(s, 1)] = true
	:: barrier[s] == done -> said_no[MESSAGE(s, 1)] = true
	:: else ->
#ifndef NO_BARRIER
		barrier[s] = compensated;
#endif
		said_ok[MESSAGE(s, 1)] = true
	fi
}

#ifdef ONE_ID_FOR_BOTH_PHASES
#define HAS_REPLY(said, s) (said[MESSAGE(s, 0)] || said[MESSAGE(s, 1)])
#else
#define HAS_REPLY(said, s) said[MESSAGE(s, UNDOING(s))]
#endif

init
{
	atomic { begin_stage(); j = 0 }

end:
	do
	:: atomic
		{
			select (i : 0 .. STEPS - 1);
			if
			:: i != FUNCTION && sent[MESSAGE(i, 0)] -> receive_action(i)
			:: i != FUNCTION && sent[MESSAGE(i, 1)] -> receive_compensation(i)

			/* A reply is taken while its step is active, stuck or not. */
			:: is_active[i] && HAS_REPLY(said_ok, i) -> succeed(i)
			:: is_active[i] && in_flight[i] && HAS_REPLY(said_no, i) -> fail(i)
			:: is_active[i] && in_flight[i] && !stuck[i] -> time_out(i)

			/* A call works, or else it raises an error or crashes on its last attempt. */
			:: is_active[i] && i == FUNCTION && !stuck[i] -> take_effect(i, UNDOING(i)); succeed(i)
			:: is_active[i] && i == FUNCTION && !stuck[i] -> fail(i)
#ifdef CALL_COMMITS_ALONE
			:: is_active[i] && i == FUNCTION && !stuck[i] -> take_effect(i, UNDOING(i))
#endif

			/* An operator's retry, and a cancel. */
			:: stuck[i] -> begin(i, (UNDOING(i) -> compensating : running))
			:: outcome == running && !ANY(stuck) && stage < PIVOT -> turn_back()
			:: skip
			fi;
			i = 0;
			advance();
			check_properties()
		}
	od
}
