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
from marvin_watch.memory.lease import beat_interval

_AT_WORK = (HookEvent.PROMPT, HookEvent.BEFORE_TOOL, HookEvent.AFTER_TOOL)
_ENDINGS = (HookEvent.END, HookEvent.FAILURE, HookEvent.INTERRUPT)  # These need no permit.
_SWITCHES = ("clear", "resume")  # Reasons for which a session ends and its process goes on.


def decide(scene: HookInput) -> HookDecision:
    plan, payload = _by_standing(scene), scene.payload
    run = run_of(plan.runs[:1], payload.session)
    # Nobody sits at a successor's screen, and a call that we refuse asks nothing.
    if not run or not (run.prompts or payload.question) or run.supervised or plan.reply.refuse:
        return plan
    if payload.moment in (HookEvent.START, HookEvent.END) and binding.is_a_copy(run, scene):
        return plan
    from marvin_watch.hooks.prompts import prompts_after  # Not for an ordinary tool call.

    prompts = prompts_after(payload, run.prompts, scene.now)
    return plan._replace(runs=with_changed(plan.runs, run, run._replace(prompts=prompts)))


def _by_standing(scene: HookInput) -> HookDecision:
    payload, tenure = scene.payload, scene.tenure
    if tenure is None:
        return _stranger(scene)
    if not payload.subagent:
        scene = binding.followed(scene)
        scene = binding.bound(scene, tenure) or scene
    if not (run := run_of(scene.runs, payload.session)):
        return _stranger(scene)

    standing = tenure.standing(run, scene.runs)
    if standing is SessionRole.HOLDING and payload.moment not in _ENDINGS:
        if scene.barred:
            return _barred(scene, tenure, run)
        if tenure.has_lapsed(scene.now):
            return HookDecision(scene.runs, scene.activity, write=Renew())
        if run.told == run.term:  # It was barred, and must be told again next time.
            scene = scene._replace(runs=with_changed(scene.runs, run, run := run._replace(told="")))
    if payload.subagent:
        return _subagent(scene, tenure, run, standing)
    if payload.moment is HookEvent.END:
        return _end(scene, run, standing)
    if payload.moment is HookEvent.START and binding.is_a_copy(run, scene):
        return _keep(scene, Reply(wording.SECOND_RUN) if standing is SessionRole.HOLDING else Reply())
    match standing:
        case SessionRole.HOLDING:
            return _holder(scene, tenure, run)
        case SessionRole.STOPPED:
            return _barred(scene, tenure, run) if scene.barred else _stopped(scene, run)
        case SessionRole.REPLACED:
            return _replaced(scene, tenure, run)
        case SessionRole.RELEASED:
            return _stranger(scene)


def _stranger(scene: HookInput) -> HookDecision:
    payload, tenure, runs = scene.payload, scene.tenure, scene.runs
    if payload.subagent:
        return _keep(scene)
    if payload.moment is HookEvent.START and not scene.supervised:
        if tenure is None or tenure.is_free(scene.now):
            return _keep(scene, Reply(wording.FREE))
        if runs and tenure.standing(runs[0], runs) is SessionRole.HOLDING and _may_be_the_holders_terminal(scene):
            return _keep(scene, Reply(wording.NOT_FOLLOWED))
    if tenure and binding.holding_calls(scene, tenure):
        return _keep(scene, Reply(wording.SECOND_RUN))
    return _keep(scene)


def _may_be_the_holders_terminal(scene: HookInput) -> bool:
    """After a /new that closes no session, or such a /clear while we cannot tell the terminals apart."""
    payload, holder = scene.payload, scene.runs[0]
    if payload.vendor != holder.vendor or not payload.old_session_stays:
        return False
    processes = scene.processes
    known = processes.agent and holder.pid and processes.bound_lives
    return processes.agent == holder.pid if known else payload.why == "clear"


def _subagent(scene: HookInput, tenure: LeaseView, run: Session, standing: SessionRole) -> HookDecision:
    """Its work shows that the run is alive, and its orders are the run's. Its failures are its own."""
    if standing is SessionRole.HOLDING and scene.payload.moment in _AT_WORK:
        return _heard(scene, tenure, run)
    if standing is SessionRole.REPLACED and scene.payload.moment is HookEvent.BEFORE_TOOL:
        if editor := scene.meanwhile.editor:
            return _keep(scene, Reply(refuse=wording.keep_out(editor)))
        if _directs(scene, tenure, run):
            return _keep(scene, Reply(refuse=wording.replaced(tenure, scene.now, run.agent)))
    return _keep(scene)


def _holder(scene: HookInput, tenure: LeaseView, run: Session) -> HookDecision:
    payload, now, rules = scene.payload, scene.now, scene.rules
    if payload.moment is HookEvent.FAILURE:
        if scene.death and scene.death.cause in LASTING and not run.supervised:
            return _release(scene, run, run.note_for(scene.death))
        return _keep(scene)
    if payload.moment in (HookEvent.START, HookEvent.COMPRESS):
        return _forgetful(scene, run)
    if payload.moment is HookEvent.INTERRUPT:
        return HookDecision(scene.runs, scene.activity._replace(in_turn=False))
    if payload.moment in (HookEvent.ASK, HookEvent.ANSWER):
        return _heard(scene, tenure, run)

    plan = _heard(scene, tenure, run)
    activity, reply = plan.activity.since(tenure.briefed)._replace(in_turn=True), Reply()
    if payload.moment is HookEvent.AFTER_TOOL:
        activity = activity.working(now, rules)
    gauged, low = activity.gauged(scene.percent_used or {})
    if payload.moment is HookEvent.STOP:
        if activity.is_behind(now, rules) and not activity.pressed and not payload.second_pass:
            activity, reply = activity._replace(pressed=True), Reply(refuse=wording.behind(now - tenure.briefed))
        else:
            activity = activity._replace(in_turn=False)
    elif activity.owed_handoff and payload.moment is not HookEvent.BEFORE_TOOL:
        activity, reply = activity._replace(owed_handoff=False), Reply(wording.HANDOFF, handoff=True)
    elif gauged != activity:
        activity, reply = gauged, Reply(wording.running_low(low) if low else "")
    elif payload.moment is HookEvent.AFTER_TOOL and activity.wants_nudge(now, rules):
        activity, reply = activity._replace(nudged_at=now), Reply(wording.behind(now - tenure.briefed))
    return plan._replace(activity=activity, reply=reply)


def _heard(scene: HookInput, tenure: LeaseView, run: Session) -> HookDecision:
    now, rules = scene.now, scene.rules
    activity = scene.activity.heard(max(now + rules.quiet_after, tenure.excused_until), rules)
    # Only its own call of marvin-watch shows that a successor can do the job.
    unconfirmed = tenure.lease.starting or (run.supervised and not tenure.local.confirmed)
    if unconfirmed or 0 <= now - tenure.touched < beat_interval(rules):
        return HookDecision(scene.runs, activity)
    return HookDecision(scene.runs, activity, write=Beat(notes.busy_note_until(tenure.excused_until, now)))


def _forgetful(scene: HookInput, run: Session) -> HookDecision:
    """The orchestrator's context is new, or has been cut."""
    payload = scene.payload
    if payload.why == "auto" or (payload.why == "startup" and run.supervised):
        return _keep(scene)
    if payload.unheard:
        return HookDecision(scene.runs, scene.activity._replace(owed_handoff=True))
    return _keep(scene, Reply(wording.HANDOFF, handoff=True))


def _stopped(scene: HookInput, run: Session) -> HookDecision:
    moment = scene.payload.moment
    if moment in (HookEvent.START, HookEvent.COMPRESS):
        forgot = scene.payload.why not in ("resume", "auto")
        return HookDecision(scene.runs, scene.activity._replace(owed_handoff=scene.activity.owed_handoff or forgot))
    if moment not in (HookEvent.PROMPT, HookEvent.BEFORE_TOOL):
        return _keep(scene)
    owed = scene.activity.owed_handoff
    carrying_on = run._replace(stopped="", ended=False, token=scene.token)
    activity = scene.activity._replace(
        live_until=scene.now + scene.rules.quiet_after,
        in_turn=True,
        owed_handoff=owed and moment is not HookEvent.PROMPT,
    )
    reply = Reply(wording.RETAKEN, handoff=owed) if moment is HookEvent.PROMPT else Reply()
    return HookDecision(with_changed(scene.runs, run, carrying_on), activity, reply, Retake())


def _barred(scene: HookInput, tenure: LeaseView, run: Session) -> HookDecision:
    """The folder still names it, and the arbiter does not."""
    news = f"marvin-watch: {scene.barred}"
    if scene.payload.auto_resume:
        return _keep(scene, Reply(refuse=news))
    if scene.payload.subagent:
        directs = scene.payload.moment is HookEvent.BEFORE_TOOL and _directs(scene, tenure, run)
        return _keep(scene, Reply(refuse=news) if directs else None)
    return _replaced(scene, tenure, run, news)


def _replaced(scene: HookInput, tenure: LeaseView, run: Session, news: str = "") -> HookDecision:
    payload, news = scene.payload, news or wording.replaced(tenure, scene.now, run.agent)
    untold = run.told != tenure.lease.term
    if payload.moment is HookEvent.PROMPT and payload.auto_resume:
        if not tenure.is_free(scene.now):
            return _keep(scene, Reply(refuse=news))
        if (note := tenure.lease.holding.note) == notes.STOPPED or notes.summary_in(note) is not None:
            return _keep(scene, Reply(refuse=wording.CALLED_OFF if note == notes.STOPPED else wording.FINISHED))
        runs = with_first(scene.runs, run._replace(stopped="", ended=False, token=scene.token))
        activity = Activity(live_until=scene.now + scene.rules.quiet_after, in_turn=True)
        return HookDecision(runs, activity, Reply(wording.RESUMED, handoff=True), Retake())
    if payload.moment is HookEvent.START:
        return _keep(scene, Reply(news))
    if scene.meanwhile.editor:
        reply = Reply(refuse=wording.keep_out(scene.meanwhile.editor))
    elif scene.meanwhile.news:
        reply = Reply(f"{news}\n\n{scene.meanwhile.news}")
    elif payload.moment is HookEvent.BEFORE_TOOL:
        taking = any(call.verb == "take" for call in calls_in(payload.command))
        reply = Reply(refuse=news) if _directs(scene, tenure, run) or (untold and not taking) else Reply()
    elif payload.moment is HookEvent.PROMPT or (
        payload.moment is HookEvent.AFTER_TOOL and (untold or binding.holding_calls(scene, tenure))
    ):
        reply = Reply(news)
    else:
        reply = Reply()
    told = run._replace(told=tenure.lease.term) if reply != Reply() else run
    told = told._replace(caught_up=scene.now) if scene.meanwhile.news else told
    return HookDecision(with_changed(scene.runs, run, told), scene.activity, reply)


def _directs(scene: HookInput, tenure: LeaseView, run: Session) -> bool:
    """The tool call would act as the orchestrator."""
    tool, calls = scene.payload.tool.lower(), calls_in(scene.payload.command)
    if tool.startswith("mcp") and "ferry" in tool:
        return True
    # Under the holder's own name, neither program would notice that this is another run.
    as_the_holder = tenure.lease.agent == run.agent and not tenure.is_free(scene.now)
    for call in calls:
        if call.directs or (as_the_holder and call.verb != "take" and (call.holds or call.verb in ("release", "done"))):
            return True
    return False


def _end(scene: HookInput, run: Session, standing: SessionRole) -> HookDecision:
    payload = scene.payload
    if payload.session != run.session or run.ended or binding.is_a_copy(run, scene):
        return _keep(scene)
    if payload.why in _SWITCHES:
        return HookDecision(with_changed(scene.runs, run, run._replace(switching=True)), scene.activity)
    ended = run._replace(ended=True)
    scene = scene._replace(runs=with_changed(scene.runs, run, ended))
    if standing is not SessionRole.HOLDING or run.supervised:
        return _keep(scene)
    if scene.death:
        return _release(scene, ended, run.note_for(scene.death))
    if run.token and scene.token:
        return _keep(scene)  # `run` has the exit code, and its command may yet start another session.
    if scene.activity.in_turn and not payload.by_hand:
        return _release(scene, ended, notes.death_note(Death(Cause.CRASHED, vendor=run.vendor or None)))
    return _release(scene, ended, notes.BY_HAND)


def _release(scene: HookInput, run: Session, note: str) -> HookDecision:
    runs = with_changed(scene.runs, run, run._replace(stopped=note))
    # Its very next tool call must be noted, for it shows that the account works again.
    return HookDecision(runs, scene.activity._replace(in_turn=False, worked_at=0), write=Release(note))


def _keep(scene: HookInput, reply: Reply | None = None) -> HookDecision:
    return HookDecision(scene.runs, scene.activity, reply or Reply())
