"""What a payload calls for. Pure."""

from marvin_watch.agents.dialect import HookEvent, Reply
from marvin_watch.base.death import LASTING, Cause, Death
from marvin_watch.hooks import binding, wording
from marvin_watch.hooks.activity import Activity
from marvin_watch.hooks.calls import calls_in
from marvin_watch.hooks.decision import Beat, HookDecision, HookInput, Release, Renew, Retake
from marvin_watch.hooks.lease_view import LeaseView, SessionRole
from marvin_watch.hooks.sessions import Session, run_of, with_changed, with_first
from marvin_watch.memory import notes
from marvin_watch.memory.ending import Ending, How, died
from marvin_watch.memory.lease import beat_interval

_AT_WORK = (HookEvent.PROMPT, HookEvent.BEFORE_TOOL, HookEvent.AFTER_TOOL)
_ENDINGS = (HookEvent.END, HookEvent.FAILURE, HookEvent.INTERRUPT)  # These need no permit.
_SWITCHES = ("clear", "resume")  # Reasons for which a session ends and its process goes on.


def decide(hook_input: HookInput) -> HookDecision:
    plan, payload = _by_standing(hook_input), hook_input.payload
    run = run_of(plan.runs[:1], payload.session)
    # Nobody sits at a successor's screen, and a call that we refuse asks nothing.
    if not run or not (run.prompts or payload.question) or run.supervised or plan.reply.refuse:
        return plan
    if payload.moment in (HookEvent.START, HookEvent.END) and binding.is_a_copy(run, hook_input):
        return plan
    from marvin_watch.hooks.prompts import prompts_after  # Not for an ordinary tool call.

    prompts = prompts_after(payload, run.prompts, hook_input.now)
    return plan._replace(runs=with_changed(plan.runs, run, run._replace(prompts=prompts)))


def _by_standing(hook_input: HookInput) -> HookDecision:
    payload, lease_view = hook_input.payload, hook_input.lease_view
    if lease_view is None:
        return _stranger(hook_input)
    if not payload.subagent:
        hook_input = binding.followed(hook_input)
        hook_input = binding.bound(hook_input, lease_view) or hook_input
    if not (run := run_of(hook_input.runs, payload.session)):
        return _stranger(hook_input)

    standing = lease_view.standing(run, hook_input.runs)
    if standing is SessionRole.HOLDING and payload.moment not in _ENDINGS:
        if hook_input.barred:
            return _barred(hook_input, lease_view, run)
        if lease_view.has_lapsed(hook_input.now):
            return HookDecision(hook_input.runs, hook_input.activity, write=Renew())
        if run.told == run.term:  # It was barred, and must be told again next time.
            hook_input = hook_input._replace(runs=with_changed(hook_input.runs, run, run := run._replace(told="")))
    if payload.subagent:
        return _subagent(hook_input, lease_view, run, standing)
    if payload.moment is HookEvent.END:
        return _end(hook_input, run, standing)
    if payload.moment is HookEvent.START and binding.is_a_copy(run, hook_input):
        return _keep(hook_input, Reply(wording.SECOND_RUN) if standing is SessionRole.HOLDING else Reply())
    match standing:
        case SessionRole.HOLDING:
            return _holder(hook_input, lease_view, run)
        case SessionRole.STOPPED:
            return _barred(hook_input, lease_view, run) if hook_input.barred else _stopped(hook_input, run)
        case SessionRole.REPLACED:
            return _replaced(hook_input, lease_view, run)
        case SessionRole.RELEASED:
            return _stranger(hook_input)


def _stranger(hook_input: HookInput) -> HookDecision:
    payload, lease_view, runs = hook_input.payload, hook_input.lease_view, hook_input.runs
    if payload.subagent:
        return _keep(hook_input)
    if payload.moment is HookEvent.START and not hook_input.supervised:
        if lease_view is None or lease_view.is_free(hook_input.now):
            return _keep(hook_input, Reply(wording.FREE))
        if (
            runs
            and lease_view.standing(runs[0], runs) is SessionRole.HOLDING
            and _may_be_the_holders_terminal(hook_input)
        ):
            return _keep(hook_input, Reply(wording.NOT_FOLLOWED))
    if lease_view and binding.holding_calls(hook_input, lease_view):
        return _keep(hook_input, Reply(wording.SECOND_RUN))
    return _keep(hook_input)


def _may_be_the_holders_terminal(hook_input: HookInput) -> bool:
    """After a /new that closes no session, or such a /clear while we cannot tell the terminals apart."""
    payload, holder = hook_input.payload, hook_input.runs[0]
    if payload.vendor != holder.vendor or not payload.old_session_stays:
        return False
    processes = hook_input.processes
    known = processes.agent and holder.pid and processes.bound_lives
    return processes.agent == holder.pid if known else payload.why == "clear"


def _subagent(hook_input: HookInput, lease_view: LeaseView, run: Session, standing: SessionRole) -> HookDecision:
    """Its work shows that the run is alive, and its orders are the run's. Its failures are its own."""
    if standing is SessionRole.HOLDING and hook_input.payload.moment in _AT_WORK:
        return _heard(hook_input, lease_view, run)
    if standing is SessionRole.REPLACED and hook_input.payload.moment is HookEvent.BEFORE_TOOL:
        if editor := hook_input.meanwhile.editor:
            return _keep(hook_input, Reply(refuse=wording.keep_out(editor)))
        if _directs(hook_input, lease_view, run):
            return _keep(hook_input, Reply(refuse=wording.replaced(lease_view, hook_input.now, run.agent)))
    return _keep(hook_input)


def _holder(hook_input: HookInput, lease_view: LeaseView, run: Session) -> HookDecision:
    payload, now, rules = hook_input.payload, hook_input.now, hook_input.rules
    if payload.moment is HookEvent.FAILURE:
        if hook_input.death and hook_input.death.cause in LASTING and not run.supervised:
            return _release(hook_input, run, run.ending_by(hook_input.death))
        return _keep(hook_input)
    if payload.moment in (HookEvent.START, HookEvent.COMPRESS):
        return _forgetful(hook_input, run)
    if payload.moment is HookEvent.INTERRUPT:
        return HookDecision(hook_input.runs, hook_input.activity._replace(in_turn=False))
    if payload.moment in (HookEvent.ASK, HookEvent.ANSWER):
        return _heard(hook_input, lease_view, run)

    plan = _heard(hook_input, lease_view, run)
    activity, reply = plan.activity.since(lease_view.briefed)._replace(in_turn=True), Reply()
    if payload.moment is HookEvent.AFTER_TOOL:
        activity = activity.working(now, rules)
    gauged, low = activity.gauged(hook_input.percent_used or {})
    if payload.moment is HookEvent.STOP:
        if activity.is_behind(now, rules) and not activity.pressed and not payload.second_pass:
            activity, reply = activity._replace(pressed=True), Reply(refuse=wording.behind(now - lease_view.briefed))
        else:
            activity = activity._replace(in_turn=False)
    elif activity.owed_handoff and payload.moment is not HookEvent.BEFORE_TOOL:
        activity, reply = activity._replace(owed_handoff=False), Reply(wording.HANDOFF, handoff=True)
    elif gauged != activity:
        activity, reply = gauged, Reply(wording.running_low(low) if low else "")
    elif payload.moment is HookEvent.AFTER_TOOL and activity.wants_nudge(now, rules):
        activity, reply = activity._replace(nudged_at=now), Reply(wording.behind(now - lease_view.briefed))
    return plan._replace(activity=activity, reply=reply)


def _heard(hook_input: HookInput, lease_view: LeaseView, run: Session) -> HookDecision:
    now, rules = hook_input.now, hook_input.rules
    activity = hook_input.activity.heard(max(now + rules.quiet_after, lease_view.excused_until), rules)
    # Only its own call of marvin-watch shows that a successor can do the job.
    unconfirmed = lease_view.lease.starting or (run.supervised and not lease_view.local.confirmed)
    if unconfirmed or 0 <= now - lease_view.touched < beat_interval(rules):
        return HookDecision(hook_input.runs, activity)
    return HookDecision(hook_input.runs, activity, write=Beat(notes.busy_until(lease_view.excused_until, now).excuse))


def _forgetful(hook_input: HookInput, run: Session) -> HookDecision:
    """The orchestrator's context is new, or has been cut."""
    payload = hook_input.payload
    if payload.why == "auto" or (payload.why == "startup" and run.supervised):
        return _keep(hook_input)
    if payload.unheard:
        return HookDecision(hook_input.runs, hook_input.activity._replace(owed_handoff=True))
    return _keep(hook_input, Reply(wording.HANDOFF, handoff=True))


def _stopped(hook_input: HookInput, run: Session) -> HookDecision:
    moment = hook_input.payload.moment
    if moment in (HookEvent.START, HookEvent.COMPRESS):
        forgot = hook_input.payload.why not in ("resume", "auto")
        return HookDecision(
            hook_input.runs, hook_input.activity._replace(owed_handoff=hook_input.activity.owed_handoff or forgot)
        )
    if moment not in (HookEvent.PROMPT, HookEvent.BEFORE_TOOL):
        return _keep(hook_input)
    owed = hook_input.activity.owed_handoff
    carrying_on = run._replace(stopped="", ended=False, token=hook_input.token)
    activity = hook_input.activity._replace(
        live_until=hook_input.now + hook_input.rules.quiet_after,
        in_turn=True,
        owed_handoff=owed and moment is not HookEvent.PROMPT,
    )
    reply = Reply(wording.RETAKEN, handoff=owed) if moment is HookEvent.PROMPT else Reply()
    return HookDecision(with_changed(hook_input.runs, run, carrying_on), activity, reply, Retake())


def _barred(hook_input: HookInput, lease_view: LeaseView, run: Session) -> HookDecision:
    """The folder still names it, and the arbiter does not."""
    news = f"marvin-watch: {hook_input.barred}"
    if hook_input.payload.auto_resume:
        return _keep(hook_input, Reply(refuse=news))
    if hook_input.payload.subagent:
        directs = hook_input.payload.moment is HookEvent.BEFORE_TOOL and _directs(hook_input, lease_view, run)
        return _keep(hook_input, Reply(refuse=news) if directs else None)
    return _replaced(hook_input, lease_view, run, news)


def _replaced(hook_input: HookInput, lease_view: LeaseView, run: Session, news: str = "") -> HookDecision:
    payload, news = hook_input.payload, news or wording.replaced(lease_view, hook_input.now, run.agent)
    untold = run.told != lease_view.lease.term
    if payload.moment is HookEvent.PROMPT and payload.auto_resume:
        if not lease_view.is_free(hook_input.now):
            return _keep(hook_input, Reply(refuse=news))
        if lease_view.lease.ended(How.STOPPED):
            return _keep(hook_input, Reply(refuse=wording.CALLED_OFF))
        if lease_view.lease.ended(How.DONE):
            return _keep(hook_input, Reply(refuse=wording.FINISHED))
        runs = with_first(hook_input.runs, run._replace(stopped="", ended=False, token=hook_input.token))
        activity = Activity(live_until=hook_input.now + hook_input.rules.quiet_after, in_turn=True)
        return HookDecision(runs, activity, Reply(wording.RESUMED, handoff=True), Retake())
    if payload.moment is HookEvent.START:
        return _keep(hook_input, Reply(news))
    if hook_input.meanwhile.editor:
        reply = Reply(refuse=wording.keep_out(hook_input.meanwhile.editor))
    elif hook_input.meanwhile.news:
        reply = Reply(f"{news}\n\n{hook_input.meanwhile.news}")
    elif payload.moment is HookEvent.BEFORE_TOOL:
        taking = any(call.verb == "take" for call in calls_in(payload.command))
        reply = Reply(refuse=news) if _directs(hook_input, lease_view, run) or (untold and not taking) else Reply()
    elif payload.moment is HookEvent.PROMPT or (
        payload.moment is HookEvent.AFTER_TOOL and (untold or binding.holding_calls(hook_input, lease_view))
    ):
        reply = Reply(news)
    else:
        reply = Reply()
    told = run._replace(told=lease_view.lease.term) if reply != Reply() else run
    told = told._replace(caught_up=hook_input.now) if hook_input.meanwhile.news else told
    return HookDecision(with_changed(hook_input.runs, run, told), hook_input.activity, reply)


def _directs(hook_input: HookInput, lease_view: LeaseView, run: Session) -> bool:
    """The tool call would act as the orchestrator."""
    tool, calls = hook_input.payload.tool.lower(), calls_in(hook_input.payload.command)
    if tool.startswith("mcp") and "ferry" in tool:
        return True
    # Under the holder's own name, neither program would notice that this is another run.
    as_the_holder = lease_view.lease.agent == run.agent and not lease_view.is_free(hook_input.now)
    for call in calls:
        if call.directs or (as_the_holder and call.verb != "take" and (call.holds or call.verb in ("release", "done"))):
            return True
    return False


def _end(hook_input: HookInput, run: Session, standing: SessionRole) -> HookDecision:
    payload = hook_input.payload
    if payload.session != run.session or run.ended or binding.is_a_copy(run, hook_input):
        return _keep(hook_input)
    if payload.why in _SWITCHES:
        return HookDecision(with_changed(hook_input.runs, run, run._replace(switching=True)), hook_input.activity)
    ended = run._replace(ended=True)
    hook_input = hook_input._replace(runs=with_changed(hook_input.runs, run, ended))
    if standing is not SessionRole.HOLDING or run.supervised:
        return _keep(hook_input)
    if hook_input.death:
        return _release(hook_input, ended, run.ending_by(hook_input.death))
    if run.token and hook_input.token:
        return _keep(hook_input)  # `run` has the exit code, and its command may yet start another session.
    if hook_input.activity.in_turn and not payload.by_hand:
        return _release(hook_input, ended, died(Death(Cause.CRASHED, vendor=run.vendor or None)))
    return _release(hook_input, ended, Ending(How.BY_HAND))


def _release(hook_input: HookInput, run: Session, ending: Ending) -> HookDecision:
    runs = with_changed(hook_input.runs, run, run._replace(stopped=notes.spell(ending)))
    # Its very next tool call must be noted, for it shows that the account works again.
    return HookDecision(runs, hook_input.activity._replace(in_turn=False, worked_at=0), write=Release(ending))


def _keep(hook_input: HookInput, reply: Reply | None = None) -> HookDecision:
    return HookDecision(hook_input.runs, hook_input.activity, reply or Reply())
