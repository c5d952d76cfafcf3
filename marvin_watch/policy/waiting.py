"""Waiting for the human: at a prompt on the holder's screen, or by its brief."""

from marvin_watch.base.secrets import masked
from marvin_watch.base.text import checksum, one_line
from marvin_watch.base.times import format_duration
from marvin_watch.memory import notes
from marvin_watch.memory.lease import beat_interval
from marvin_watch.memory.notes import Note
from marvin_watch.memory.situation import Holder
from marvin_watch.policy import incidents, notices
from marvin_watch.policy.alerts import Kind
from marvin_watch.policy.evidence import Evidence, Wait
from marvin_watch.policy.plan import BeatForHolder, Plan
from marvin_watch.policy.state import Asked, PolicyState
from marvin_watch.policy.verdict import State, at_prompt

PROMPT_NEXT = "Answer it in its terminal. No successor is launched while the question is open."
QUESTION_NEXT = 'Answer in its terminal, or with `marvin-watch tell "..."`.'
_LINES_WEIGHED, _LONGEST_QUESTION, _LONGEST_READ = 200, 500, 5_000
_NO_QUESTION = ("", "none", "nothing", "no", "n/a")


def follow(plan: Plan) -> None:
    if plan.verdict.state is State.BLIND or not (holder := plan.evidence.situation.holder):
        return
    _beat(plan, holder)
    _follow_prompt(plan, holder)
    _follow_brief(plan)


def wait_in(evidence: Evidence, policy_state: PolicyState, now: int) -> Wait | None:
    """What the human is asked. An open prompt comes before the brief."""
    if wait := at_prompt(evidence, now):
        return wait
    if (task := evidence.tasks.open) and task.question:
        return Wait(task.turn_at, task.question)
    asked = _asked(evidence, policy_state.asked, evidence.situation.page_at or now)
    return Wait(asked.since, one_line(masked(_section(evidence)[:_LONGEST_READ]), _LONGEST_QUESTION)) if asked else None


def _beat(plan: Plan, holder: Holder) -> None:
    """So that every watcher hears a holder that can call no hook, and learns when its wait is over."""
    screen, watch = plan.evidence.screen, plan.settings.watch
    if not screen or plan.evidence.dry_run or holder.lease.starting or holder.lease.released:
        return
    if plan.peers and screen.lives and holder.live_until < plan.verdict.vouched_until and not plan.settling:
        plan.wake(beat_at := holder.heard + watch.quiet_after // 2)
        if plan.due(beat_at):
            plan.actions.append(BeatForHolder(Note()))
    note = notes.waiting(screen.prompt.since) if screen.prompt else Note()
    is_news = holder.lease.note.waiting_since != note.waiting_since
    # After a sleep, the term of a successor may be on its way here.
    if not (screen.prompt or is_news) or not (holder.is_live(plan.now) or (screen.prompt and not plan.settling)):
        return
    pace = beat_interval(plan.settings.rules) if is_news else watch.quiet_after // 6
    beat_at = max(holder.heard + pace, holder.excused_until - watch.quiet_after)  # A beat would cut an excuse short.
    plan.wake(beat_at)
    if plan.due(beat_at):
        plan.actions.append(BeatForHolder(note))


def _follow_prompt(plan: Plan, holder: Holder) -> None:
    wait, incident = at_prompt(plan.evidence, plan.now), plan.policy_state.incidents.get(Kind.WAITING)
    is_here = plan.evidence.screen is not None
    note = notes.waiting(wait.since) if wait and is_here else holder.lease.note
    key = wait and f"{Kind.WAITING}:{holder.lease.term}:{note.waiting_since}"  # Alike on every machine.
    if incident and incident.key != key:
        incidents.end_quietly(plan, Kind.WAITING, "the question is no longer open")
    if not wait or not key or plan.policy_state.paused or plan.settling:
        return
    watch = plan.settings.watch
    # Only the holder's own machine has the question, so it speaks first.
    alert_at = wait.since + watch.grace + (0 if is_here else (len(plan.peers) + 2) * watch.sync_delay)
    plan.wake(alert_at)
    if plan.due(alert_at):
        incidents.stand(plan, Kind.WAITING, key, _headline(plan), PROMPT_NEXT, wait.question)


def _follow_brief(plan: Plan) -> None:
    policy_state, page = plan.policy_state, plan.evidence.situation.page
    if not page or not page.brief:  # A page that is withheld for a while has not been answered.
        return
    asked = policy_state.asked = _asked(plan.evidence, policy_state.asked, plan.evidence.situation.page_at or plan.now)
    if asked and not asked.told and not policy_state.paused and not plan.settling:
        reason = f"Its brief has had a question for you for {format_duration(plan.now - asked.since)}."
        at = asked.since + plan.settings.watch.grace
        if notices.once(plan, Kind.QUESTION, asked.key, _headline(plan), reason, QUESTION_NEXT, at):
            policy_state.asked = Asked(asked.lines, asked.since, asked.key, told=True)


def _asked(evidence: Evidence, before: Asked | None, written: int) -> Asked | None:
    """A question is new if the section has gained a line. One that a successor inherits is not."""
    said = (" ".join(line.lower().split()) for line in _section(evidence).splitlines()[-_LINES_WEIGHED:])
    lines = tuple(checksum(line) for line in said if line.strip(" .-*()") not in _NO_QUESTION)
    if not lines or not (page := evidence.situation.page):
        return None
    if before and set(lines) <= set(before.lines):
        return Asked(lines, before.since, before.key, before.told)
    # Rewording it again and again must not put the alert off.
    return Asked(lines, before.since if before and not before.told else written, str(page.claimed_date))


def _section(evidence: Evidence) -> str:
    page = evidence.situation.page
    return page.brief.waiting_on_human if page and page.brief else ""


def _headline(plan: Plan) -> str:
    return f"{plan.who} is waiting for you"
