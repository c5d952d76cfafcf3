"""What a hook's payload calls for: what to note, what to write to the lease, and what to say. Pure."""

from typing import NamedTuple

from marvin_watch.agents.dialect import HookEvent, Payload, Reply, dialect_of
from marvin_watch.base.death import LASTING, Cause, Death
from marvin_watch.base.text import checksum, one_line
from marvin_watch.base.times import SECOND
from marvin_watch.hooks import binding, turns, wording
from marvin_watch.hooks.binding import HookInput
from marvin_watch.hooks.lease_view import Activity, LeaseView, SessionRole
from marvin_watch.hooks.shell import calls_in, is_plain_brief
from marvin_watch.memory import notes
from marvin_watch.memory.ending import Ending, Facts, How, ending_of, with_task
from marvin_watch.memory.lease import beat_interval
from marvin_watch.memory.tasks import Tasks, TaskState
from marvin_watch.memory.terms import Agent, OpenPrompt, Term, Terms

_AT_WORK = (HookEvent.PROMPT, HookEvent.BEFORE_TOOL, HookEvent.AFTER_TOOL)
_ENDINGS = (HookEvent.END, HookEvent.FAILURE, HookEvent.INTERRUPT)  # These need no permit.
_SWITCHES = ("clear", "resume")  # Reasons for which a session ends and its process goes on.
_PROMPTS_KEPT, _LONGEST_QUESTION, _LONGEST_READ = 8, 500, 5_000
# Calls of one batch begin beside each other's prompts. A later call shows that the agent has moved on.
_BATCH = 20 * SECOND


class Beat(NamedTuple):
    busy_for: int = 0


class Release(NamedTuple):
    ending: Ending


class Retake(NamedTuple):
    """Begin a new term for the session that was bound last."""

    by_prompt: bool = False  # It is the human's, and the lease is free or held by a session that gives way.


class Renew(NamedTuple):
    """Ask the arbiter for the holder, and decide again."""


class HookDecision(NamedTuple):
    terms: Terms
    activity: Activity
    reply: Reply = Reply()
    write: Beat | Release | Retake | Renew | None = None
    tasks: Tasks | None = None  # If they change.


def decide(hook_input: HookInput) -> HookDecision:
    decision, payload = _by_role(hook_input), hook_input.payload
    term = decision.terms.bound_to(payload.session)
    if term and (tasks := _tasks_after(hook_input, decision, term)) != hook_input.tasks:
        decision = decision._replace(tasks=tasks)
    if not term or not (term.prompts or payload.question):
        return decision
    # Nobody sits at a successor's screen, and a call that we allow or refuse asks nothing.
    if term.agent.is_successor or decision.reply.allow or decision.reply.refuse:
        return decision
    if payload.moment in (HookEvent.START, HookEvent.END) and binding.is_a_copy(term, hook_input):
        return decision
    prompts = _prompts_after(payload, term.prompts, hook_input.now)
    return decision._replace(terms=decision.terms.with_changed(term, term._replace(prompts=prompts)))


def _tasks_after(hook_input: HookInput, decision: HookDecision, term: Term) -> Tasks:
    payload, lease_view = hook_input.payload, hook_input.lease_view
    if payload.subagent or term.agent.is_successor:
        return hook_input.tasks
    role = lease_view.role_of(term._replace(ending=None), decision.terms) if lease_view else None
    if isinstance(decision.write, Retake | Release) or role is SessionRole.HOLDING:
        return turns.while_holding(hook_input, term, held_back=bool(decision.reply.refuse))
    return turns.after_death(hook_input, term)


def _by_role(hook_input: HookInput) -> HookDecision:
    payload, lease_view = hook_input.payload, hook_input.lease_view
    if lease_view is None:
        return _taken_by_prompt(hook_input) or _stranger(hook_input)
    if not payload.subagent:
        hook_input = binding.followed(hook_input)
        hook_input = binding.bound(hook_input, lease_view)
    if not (term := hook_input.term):
        return _taken_by_prompt(hook_input) or _stranger(hook_input)

    role = lease_view.role_of(term, hook_input.terms)
    if role is SessionRole.HOLDING and payload.moment not in _ENDINGS:
        if hook_input.barred:
            return _barred(hook_input, lease_view, term)
        if lease_view.has_lapsed(hook_input.now):
            return HookDecision(hook_input.terms, hook_input.activity, write=Renew())
        if term.told == term.id:  # It was barred, and must be told again next time.
            untold = term._replace(told="")
            hook_input = hook_input._replace(terms=hook_input.terms.with_changed(term, untold))
            term = untold
    if payload.subagent:
        return _subagent(hook_input, lease_view, term, role)
    if payload.moment is HookEvent.END:
        return _end(hook_input, term, role)
    if payload.moment is HookEvent.START and binding.is_a_copy(term, hook_input):
        return _keep(hook_input, Reply(wording.SECOND_RUN) if role is SessionRole.HOLDING else Reply())
    match role:
        case SessionRole.HOLDING:
            return _holder(hook_input, lease_view, term)
        case SessionRole.STOPPED:
            return _barred(hook_input, lease_view, term) if hook_input.barred else _stopped(hook_input, term)
        case SessionRole.REPLACED:
            return _taken_by_prompt(hook_input) or _replaced(hook_input, lease_view, term)
        case SessionRole.RELEASED:
            return _taken_by_prompt(hook_input) or _stranger(hook_input)


def _taken_by_prompt(hook_input: HookInput) -> HookDecision | None:
    """With no fleet, the human's own agent needs no command of ours."""
    if hook_input.payload.typed is None or hook_input.barred or not binding.is_attended(hook_input):
        return None
    if not binding.is_free_for_a_prompt(hook_input):
        return None
    activity = Activity(live_until=hook_input.now + hook_input.rules.quiet_after)
    reply = Reply(f"marvin-watch: {hook_input.meanwhile.news}" if hook_input.meanwhile.news else "")
    return HookDecision(binding.taken_by_prompt(hook_input), activity, reply, Retake(by_prompt=True))


def _stranger(hook_input: HookInput) -> HookDecision:
    payload, lease_view, terms = hook_input.payload, hook_input.lease_view, hook_input.terms
    if payload.subagent:
        return _keep(hook_input)
    if payload.typed is not None and binding.is_attended(hook_input):
        notice = f"marvin-watch: this session is not watched. {hook_input.barred}" if hook_input.barred else ""
        return _keep(hook_input, Reply(notice=notice or wording.NOT_WATCHED))
    if payload.moment is HookEvent.START and not hook_input.supervised and not binding.is_attended(hook_input):
        if lease_view is None or lease_view.is_free(hook_input.now):
            return _keep(hook_input, Reply(wording.FREE))
        holder = lease_view.holding(terms)
        if holder and _may_be_the_holders_terminal(hook_input, holder.agent):
            return _keep(hook_input, Reply(wording.NOT_FOLLOWED))
    if lease_view and binding.holding_calls(hook_input, lease_view):
        return _keep(hook_input, Reply(wording.SECOND_RUN))
    return _keep(hook_input)


def _may_be_the_holders_terminal(hook_input: HookInput, holder: Agent) -> bool:
    """After a /new that closes no session, or such a /clear while we cannot tell the terminals apart."""
    payload = hook_input.payload
    if payload.vendor != holder.cli or not payload.old_session_stays:
        return False
    processes = hook_input.processes
    known = processes.agent.pid and holder.process.pid and processes.bound_lives
    return processes.agent.pid == holder.process.pid if known else payload.why == "clear"


def _subagent(hook_input: HookInput, lease_view: LeaseView, term: Term, role: SessionRole) -> HookDecision:
    """Its work shows that the session is alive, and its orders are the session's. Its failures are its own."""
    if role is SessionRole.HOLDING and hook_input.payload.moment in _AT_WORK:
        return _heard(hook_input, lease_view, term)
    if role is SessionRole.REPLACED and hook_input.payload.moment is HookEvent.BEFORE_TOOL:
        if editor := hook_input.meanwhile.editor:
            return _keep(hook_input, Reply(refuse=wording.keep_out(editor)))
        if _directs(hook_input, lease_view, term):
            return _keep(hook_input, Reply(refuse=wording.replaced(lease_view, hook_input.now, term.signer)))
    return _keep(hook_input)


def _holder(hook_input: HookInput, lease_view: LeaseView, term: Term) -> HookDecision:
    payload, now, rules = hook_input.payload, hook_input.now, hook_input.rules
    if payload.moment is HookEvent.FAILURE:
        # Where a human's session stands, even a passing error leaves it standing.
        death = hook_input.death or Death(Cause.CRASHED)
        if (death.cause in LASTING or term.agent.attended) and not term.agent.is_successor:
            return _release(hook_input, term, Facts(term.agent.spends, death))
        return _keep(hook_input)
    if payload.moment in (HookEvent.START, HookEvent.COMPRESS):
        return _forgetful(hook_input, term)
    if payload.moment is HookEvent.INTERRUPT:
        return _keep(hook_input)
    decision, allows_at = _heard(hook_input, lease_view, term), dialect_of(payload.vendor).allows_at
    if payload.moment is allows_at and term.agent.attended and is_plain_brief(payload.command):
        return decision._replace(reply=Reply(allow=True))
    if payload.moment in (HookEvent.ASK, HookEvent.ANSWER):
        return decision

    activity, reply = decision.activity.since(lease_view.briefed), Reply()
    if payload.moment is HookEvent.AFTER_TOOL:
        activity = activity.working(now, rules)
    gauged, low = activity.gauged(hook_input.percent_used or {})
    # A session that keeps no brief is invited to only in long work, and only if that asks the human nothing.
    keeps_brief = not term.agent.attended or lease_view.briefed > lease_view.lease.start
    may_invite = keeps_brief or allows_at is not None
    may_nudge = keeps_brief or (may_invite and activity.has_worked_long(rules))
    if payload.moment is HookEvent.STOP:
        if keeps_brief and activity.is_behind(now, rules) and not activity.pressed and not payload.second_pass:
            activity, reply = activity._replace(pressed=True), Reply(refuse=wording.behind(now - lease_view.briefed))
    elif activity.owed_handoff and payload.moment is not HookEvent.BEFORE_TOOL:
        activity, reply = activity._replace(owed_handoff=False), Reply(wording.HANDOFF, handoff=True)
    elif gauged != activity:
        activity, reply = gauged, Reply(wording.running_low(low) if low and may_invite else "")
    elif payload.moment is HookEvent.AFTER_TOOL and may_nudge and activity.wants_nudge(now, rules):
        activity, reply = activity._replace(nudged_at=now), Reply(wording.behind(now - lease_view.briefed))
    return decision._replace(activity=activity, reply=reply)


def _heard(hook_input: HookInput, lease_view: LeaseView, term: Term) -> HookDecision:
    now, rules = hook_input.now, hook_input.rules
    activity = hook_input.activity.heard(max(now + rules.quiet_after, lease_view.excused_until), rules)
    # Only its own call of marvin-watch shows that a successor can do the job.
    unconfirmed = lease_view.lease.starting or (term.agent.is_successor and not lease_view.local.confirmed)
    if unconfirmed or 0 <= now - lease_view.touched < beat_interval(rules):
        return HookDecision(hook_input.terms, activity)
    return HookDecision(hook_input.terms, activity, write=Beat(notes.busy_until(lease_view.excused_until, now).excuse))


def _forgetful(hook_input: HookInput, term: Term) -> HookDecision:
    """The orchestrator's context is new, or has been cut."""
    payload = hook_input.payload
    if payload.why == "auto" or (payload.why == "startup" and term.agent.is_successor):
        return _keep(hook_input)
    task = hook_input.tasks.open
    continues = task is not None and (task.is_unclaimed or term.has(task.session))
    if term.agent.attended and payload.why in ("startup", "clear") and not continues:
        return _keep(hook_input)
    if payload.unheard:
        return HookDecision(hook_input.terms, hook_input.activity._replace(owed_handoff=True))
    return _keep(hook_input, Reply(wording.HANDOFF, handoff=True))


def _stopped(hook_input: HookInput, term: Term) -> HookDecision:
    """Its term was released for it, and nobody has taken over. If it carries on, it takes the lease again."""
    moment, owed = hook_input.payload.moment, hook_input.activity.owed_handoff
    if moment in (HookEvent.START, HookEvent.COMPRESS):
        forgot = hook_input.payload.why not in ("resume", "auto")
        return HookDecision(hook_input.terms, hook_input.activity._replace(owed_handoff=owed or forgot))
    if moment not in (HookEvent.PROMPT, HookEvent.BEFORE_TOOL):
        return _keep(hook_input)
    if hook_input.payload.auto_resume and _is_called_off(hook_input, term):
        return _keep(hook_input, Reply(refuse=wording.CALLED_OFF))
    carrying_on = term._replace(ending=None, closed=False, token=hook_input.token)
    activity = hook_input.activity._replace(
        live_until=hook_input.now + hook_input.rules.quiet_after,
        owed_handoff=owed and moment is not HookEvent.PROMPT,
    )
    reply = Reply()
    if moment is HookEvent.PROMPT and not term.agent.attended:
        reply = Reply(wording.RETAKEN, handoff=owed)
    elif moment is HookEvent.PROMPT and owed and hook_input.tasks.open:
        reply = Reply(wording.HANDOFF, handoff=True)
    return HookDecision(hook_input.terms.with_changed(term, carrying_on), activity, reply, Retake())


def _is_called_off(hook_input: HookInput, term: Term) -> bool:
    """The task that it would carry on with was parked or dropped, or another has taken its place."""
    task = hook_input.tasks.current
    if not term.agent.attended:
        return False
    return not task or task.state is TaskState.PARKED or not (term.has(task.session) or task.is_unclaimed)


def _barred(hook_input: HookInput, lease_view: LeaseView, term: Term) -> HookDecision:
    """The channel still names this session as the holder, but the arbiter does not."""
    notice = f"marvin-watch: {hook_input.barred}"
    if hook_input.payload.auto_resume:
        return _keep(hook_input, Reply(refuse=notice))
    if hook_input.payload.subagent:
        directs = hook_input.payload.moment is HookEvent.BEFORE_TOOL and _directs(hook_input, lease_view, term)
        return _keep(hook_input, Reply(refuse=notice) if directs else None)
    return _replaced(hook_input, lease_view, term, notice)


def _replaced(hook_input: HookInput, lease_view: LeaseView, term: Term, notice: str = "") -> HookDecision:
    payload = hook_input.payload
    notice = notice or wording.replaced(lease_view, hook_input.now, term.signer)
    if payload.moment is HookEvent.PROMPT and payload.auto_resume:
        return _resumed_by_itself(hook_input, lease_view, term, notice)
    if payload.moment is HookEvent.START:
        return _keep(hook_input, Reply(notice))
    if not (reply := _reply_to_replaced(hook_input, lease_view, term, notice)):
        return _keep(hook_input)
    told = term._replace(told=lease_view.lease.term)
    if hook_input.meanwhile.news:
        told = told._replace(caught_up=hook_input.now)
    return HookDecision(hook_input.terms.with_changed(term, told), hook_input.activity, reply)


def _resumed_by_itself(hook_input: HookInput, lease_view: LeaseView, term: Term, notice: str) -> HookDecision:
    """Its limit has reset. It carries on only if nobody is in charge, and the work is still wanted."""
    lease = lease_view.lease
    if not lease_view.is_free(hook_input.now):
        return _keep(hook_input, Reply(refuse=notice))
    if lease.ended(How.STOPPED) or lease.ended(How.UNDONE):
        return _keep(hook_input, Reply(refuse=wording.CALLED_OFF))
    if lease.ended(How.DONE):
        return _keep(hook_input, Reply(refuse=wording.FINISHED))
    if _is_called_off(hook_input, term):
        return _keep(hook_input, Reply(refuse=wording.CALLED_OFF))
    carrying_on = term._replace(ending=None, closed=False, token=hook_input.token)
    terms = hook_input.terms.with_first(carrying_on, instead_of=term)
    activity = Activity(live_until=hook_input.now + hook_input.rules.quiet_after)
    return HookDecision(terms, activity, Reply(wording.RESUMED, handoff=True), Retake())


def _reply_to_replaced(hook_input: HookInput, lease_view: LeaseView, term: Term, notice: str) -> Reply | None:
    payload, meanwhile = hook_input.payload, hook_input.meanwhile
    untold = term.told != lease_view.lease.term
    if meanwhile.editor:
        return Reply(refuse=wording.keep_out(meanwhile.editor))
    if meanwhile.news:
        return Reply(f"{notice}\n\n{meanwhile.news}")
    if payload.moment is HookEvent.PROMPT:
        return Reply(notice)
    if payload.moment is HookEvent.BEFORE_TOOL:
        taking = any(call.verb == "take" for call in calls_in(payload.command))
        if _directs(hook_input, lease_view, term) or (untold and not taking):
            return Reply(refuse=notice)
    if payload.moment is HookEvent.AFTER_TOOL and (untold or binding.holding_calls(hook_input, lease_view)):
        return Reply(notice)
    return None


def _directs(hook_input: HookInput, lease_view: LeaseView, term: Term) -> bool:
    """The tool call would act as the orchestrator."""
    tool, calls = hook_input.payload.tool.lower(), calls_in(hook_input.payload.command)
    if tool.startswith("mcp") and "ferry" in tool:
        return True
    # Under the holder's own name, neither program would notice that this is another run.
    as_the_holder = lease_view.lease.agent == term.signer and not lease_view.is_free(hook_input.now)
    for call in calls:
        if call.directs or (as_the_holder and call.verb != "take" and (call.holds or call.verb in ("release", "done"))):
            return True
    return False


def _end(hook_input: HookInput, term: Term, role: SessionRole) -> HookDecision:
    payload = hook_input.payload
    if payload.session != term.agent.session:
        return _keep(hook_input)
    if role is SessionRole.STOPPED and term.ending == Ending(How.VANISHED):  # Its CLI did not wait for this hook.
        return _release(hook_input, term, Facts(closed=True, attended=True))
    if term.closed or binding.is_a_copy(term, hook_input):
        return _keep(hook_input)
    if payload.why in _SWITCHES:
        return HookDecision(hook_input.terms.with_changed(term, term._replace(switching=True)), hook_input.activity)
    closed = term._replace(closed=True)
    hook_input = hook_input._replace(terms=hook_input.terms.with_changed(term, closed))
    if role is not SessionRole.HOLDING or term.agent.is_successor:
        return _keep(hook_input)
    if term.token and hook_input.token and not hook_input.death and not (payload.by_hand and term.agent.attended):
        return _keep(hook_input)  # `run` has the exit code, and its command may yet start another session.
    facts = Facts(term.agent.spends, hook_input.death, payload.by_hand, closed=True, attended=term.agent.attended)
    return _release(hook_input, closed, with_task(facts, hook_input.tasks.current, term.id))


def _release(hook_input: HookInput, term: Term, facts: Facts) -> HookDecision:
    ending = ending_of(facts)
    terms = hook_input.terms.with_changed(term, term._replace(ending=ending))
    # Its very next tool call must be noted, for it shows that the account works again.
    return HookDecision(terms, hook_input.activity._replace(worked_at=0), write=Release(ending))


def _keep(hook_input: HookInput, reply: Reply | None = None) -> HookDecision:
    return HookDecision(hook_input.terms, hook_input.activity, reply or Reply())


def _prompts_after(payload: Payload, before: tuple[OpenPrompt, ...], now: int) -> tuple[OpenPrompt, ...]:
    """Which questions and permission prompts the session now has on its screen."""
    left = tuple(prompt for prompt in before if not _closes(payload, prompt, now))
    if not payload.question:
        return left
    from marvin_watch.base.secrets import masked  # Not for an ordinary tool call.

    question = one_line(masked(payload.question[:_LONGEST_READ]), _LONGEST_QUESTION)
    new = OpenPrompt(now, question, payload.asker, _call(payload), one_line(masked(payload.command[:_LONGEST_READ])))
    return (*(prompt for prompt in left if (prompt.asker, prompt.call) != (new.asker, new.call)), new)[-_PROMPTS_KEPT:]


def _closes(payload: Payload, prompt: OpenPrompt, now: int) -> bool:
    moment = payload.moment
    if moment in (HookEvent.START, HookEvent.PROMPT, HookEvent.INTERRUPT, HookEvent.END) and not payload.subagent:
        return True
    if payload.asker != prompt.asker or moment is HookEvent.ASK:
        return False
    if moment is HookEvent.BEFORE_TOOL:
        return now - prompt.since > _BATCH
    if moment in (HookEvent.AFTER_TOOL, HookEvent.ANSWER):
        return prompt.call in ("", _call(payload))
    return True


def _call(payload: Payload) -> str:
    """No CLI gives a permission prompt the id of its tool call."""
    subject = payload.command or " ".join(payload.files)
    return payload.tool and checksum(f"{payload.tool} {subject}")
