"""What a hook is given to decide on: which term its session belongs to, and whether it has just taken one. Pure."""

from typing import NamedTuple

from marvin_watch.agents.dialect import HookEvent, Payload
from marvin_watch.base.death import Death
from marvin_watch.base.times import MINUTE
from marvin_watch.hooks.lease_view import Activity, LeaseView
from marvin_watch.hooks.shell import Call, calls_in, shows_failure
from marvin_watch.memory.lease import term_tag
from marvin_watch.memory.tasks import Tasks, Turn
from marvin_watch.memory.terms import Agent, StartedBy, Term, Terms
from marvin_watch.project.config import LeaseRules
from marvin_watch.system.process import ProcessRef

_JUST_NOW = 2 * MINUTE


class Processes(NamedTuple):
    """Those above the hook."""

    agent: ProcessRef = ProcessRef()  # As `Agent.process`.
    server: ProcessRef = ProcessRef()
    account: str = ""
    above: tuple[int, ...] = ()  # The agent's ancestors.
    bound_lives: bool = False  # The process of the session that was bound last. One that is not known may live.
    interactive: bool = False
    restarts: bool = False
    planning: bool = False  # It was started in plan mode.


class Meanwhile(NamedTuple):
    """What a replaced session has to know of its successors."""

    editor: str = ""  # The one that is at work where this tool call would write.
    news: str = ""


class HookInput(NamedTuple):
    payload: Payload
    now: int
    rules: LeaseRules
    signer: str  # The name that this session signs with unless a command says otherwise.
    token: str
    supervised: bool
    lease_view: LeaseView | None
    terms: Terms
    activity: Activity
    processes: Processes  # Costly, so looked at only when `needs_processes`.
    death: Death | None = None  # What a failed turn or an ended session died of.
    percent_used: dict[str, float] | None = None  # Of the holder's context and allowance.
    meanwhile: Meanwhile = Meanwhile()  # Looked at only for a replaced session.
    barred: str = ""  # Why the arbiter did not let the holder go on.
    tasks: Tasks = Tasks()
    has_fleet: bool = False  # Looked at with the processes.
    open_todos: int = 0  # Like `last_reply`, from the notes, and only at the end of a turn.
    last_reply: str = ""

    @property
    def term(self) -> Term | None:
        """That of the session which calls."""
        return self.terms.of_session(self.payload.session)


def needs_processes(hook_input: HookInput) -> bool:
    """A session starts, ends or may take the lease."""
    payload, lease_view = hook_input.payload, hook_input.lease_view
    if payload.subagent:
        return False
    if payload.moment in (HookEvent.START, HookEvent.END):
        return True
    if lease_view and _holds(hook_input, lease_view):
        return False
    if payload.typed is not None:
        return True
    if lease_view is None:
        return False
    return _is_first_under_token(hook_input, lease_view) or bool(holding_calls(hook_input, lease_view))


def followed(hook_input: HookInput) -> HookInput:
    """The input, with a known term followed into a new session or process."""
    payload, terms, term = hook_input.payload, hook_input.terms, hook_input.term
    if payload.moment is HookEvent.START:
        term = term or next((known for known in terms if _made_way(known, hook_input)), None)
        if not term or is_a_copy(term, hook_input):
            return hook_input
        agent = _in_process(term.agent, hook_input)
    elif term and payload.moment is HookEvent.PROMPT and payload.session != term.agent.session:
        agent = term.agent  # A CLI can switch back to an earlier session.
    else:
        return hook_input
    moved = term._replace(agent=agent._replace(transcript=payload.transcript)).moved_to(payload.session)
    return hook_input._replace(terms=terms.with_changed(term, moved))


def is_a_copy(term: Term, hook_input: HookInput) -> bool:
    """The bound session was opened a second time, as `--continue` does, while the first still runs."""
    pid, processes = term.agent.process.pid, hook_input.processes
    if term != hook_input.terms.bound or term.closed or not pid:
        return False
    return processes.bound_lives and processes.agent.pid not in (0, pid)


def bound(hook_input: HookInput, lease_view: LeaseView) -> HookInput:
    """The input with this session bound to the current term, if it has a claim to it."""
    if _holds(hook_input, lease_view):
        return hook_input
    terms, lease = hook_input.terms, lease_view.lease
    ending = None
    if _is_first_under_token(hook_input, lease_view):
        if terms.bound and terms.bound.id == lease.term and lease.released:
            ending = terms.bound.ending
    elif not _has_taken_over(hook_input, lease_view):
        return hook_input

    token = lease_view.local.token or ""
    started = terms.unhooked(token)
    same_run = next((term for term in terms if token and term.token == token), None)
    term = _new_term(hook_input, token, like=same_run)._replace(
        id=lease.term, signer=lease.agent, began=lease.start, ending=ending, launch=started.launch if started else None
    )
    return hook_input._replace(terms=terms.with_first(term, instead_of=started), activity=Activity())


def is_attended(hook_input: HookInput) -> bool:
    """Only where `needs_processes`."""
    return hook_input.processes.interactive and not (hook_input.supervised or hook_input.has_fleet)


def is_free_for_a_prompt(hook_input: HookInput) -> bool:
    """An attended session here gives way if it has gone, or rests with no steps left. One at work never does."""
    lease_view, task = hook_input.lease_view, hook_input.tasks.open
    if lease_view is None:
        return True
    holder = lease_view.holding(hook_input.terms)
    if holder is None or not holder.agent.attended:
        return lease_view.is_free(hook_input.now)
    if holder.closed or not hook_input.processes.bound_lives or task is None:
        return True
    if task.is_at_rest:
        return not task.has_steps or lease_view.is_free(hook_input.now)
    is_busy = task.turn in (Turn.WORKING, Turn.BACKGROUND) and holder.agent.process.is_visible
    return not is_busy and lease_view.is_free(hook_input.now)


def taken_by_prompt(hook_input: HookInput) -> Terms:
    """With a term for this session, which gets its id from the take.

    An attended session that gives way was not replaced: it becomes a stranger, whose next prompt may take the lease.
    """
    terms, known = hook_input.terms, hook_input.term
    if terms.bound and terms.bound != known and terms.bound.agent.attended:
        terms = terms.with_changed(terms.bound, terms.bound._replace(hooked=False))
    return terms.with_first(_new_term(hook_input, hook_input.token, like=known))


def _new_term(hook_input: HookInput, token: str, like: Term | None) -> Term:
    """For this session. What no hook shows of its agent is as in the term `like`."""
    payload, known = hook_input.payload, hook_input.term
    started_by = StartedBy.HUMAN
    if token:
        started_by = StartedBy.WATCHER if hook_input.supervised else StartedBy.RUN
    agent = _in_process(like.agent if like else Agent(folder=payload.cwd), hook_input)._replace(
        cli=payload.vendor, session=payload.session, transcript=payload.transcript, started_by=started_by
    )
    earlier = known.moved_to(payload.session).earlier if known else ()
    return Term("", hook_input.signer, hook_input.now, agent, token, hooked=True, earlier=earlier)


def holding_calls(hook_input: HookInput, lease_view: LeaseView) -> list[Call]:
    """The calls by which the tool call that has just ended wrote the current term's holding."""
    payload, lease = hook_input.payload, lease_view.lease
    if payload.moment is not HookEvent.AFTER_TOOL or lease.released:
        return []
    if lease_view.local.token not in (None, hook_input.token):
        return []
    calls = [call for call in calls_in(payload.command) if call.holds and call.agent in (None, lease.agent)]
    if calls and shows_failure(payload.output):
        calls = [call for call in calls if call.forces]
    if lease_view.local.term and term_tag(lease.term) in payload.output:  # Only a write that held the lease prints it.
        return calls
    # The output was redirected, or is ferry's.
    just_now = hook_input.now - lease_view.touched <= _JUST_NOW
    return [call for call in calls if just_now and (call.agent or hook_input.signer) == lease.agent]


def _holds(hook_input: HookInput, lease_view: LeaseView) -> bool:
    holder = lease_view.holding(hook_input.terms)
    return holder is not None and holder.has(hook_input.payload.session)


def _in_process(agent: Agent, hook_input: HookInput) -> Agent:
    found = hook_input.processes
    return agent._replace(
        process=found.agent,
        server=found.server,
        account=found.account,
        attended=is_attended(hook_input),
        restarts=found.restarts,
    )


def _made_way(term: Term, hook_input: HookInput) -> bool:
    """This session takes the place of the term's last one, in the same process."""
    payload, pid = hook_input.payload, term.agent.process.pid
    if not term.hooked or term.closed or term.agent.cli != payload.vendor or hook_input.processes.agent.pid != pid:
        return False
    if term.switching:
        return payload.why in ("clear", "resume")
    return payload.old_session_stays and payload.why == "clear" and pid != 0


def _is_first_under_token(hook_input: HookInput, lease_view: LeaseView) -> bool:
    """A term that was taken for a command belongs to the first session under it. Nested sessions come later."""
    if not hook_input.token or hook_input.token != lease_view.local.token or hook_input.payload.moment is HookEvent.END:
        return False
    last = hook_input.terms.bound
    if last is None or last.token != hook_input.token:
        return True
    if hook_input.term == last:
        return last.id != lease_view.lease.term
    # The command is a script that starts one session after another.
    return hook_input.payload.moment is HookEvent.START and (last.closed or not hook_input.processes.bound_lives)


def _has_taken_over(hook_input: HookInput, lease_view: LeaseView) -> bool:
    """Sessions that sign alike share a term, so a write that succeeded does not yet say that this one leads."""
    if not (calls := holding_calls(hook_input, lease_view)):
        return False
    holder, processes = lease_view.holding(hook_input.terms), hook_input.processes
    if holder is None or holder.closed or not processes.bound_lives:
        return True
    if holder.agent.process.pid in processes.above:
        return False
    return any(call.forces for call in calls) or hook_input.now >= hook_input.activity.live_until
