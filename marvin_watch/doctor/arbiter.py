"""Whether the arbiter answers, really refuses a stale swap, and is the one that the other watchers use."""

from collections.abc import Iterator

from marvin_watch.arbiter.exchange import Exchange
from marvin_watch.arbiter.identity import PREFIX, InUse, id_of, id_store, read_or_make
from marvin_watch.arbiter.store import SECONDS, Store, Stored
from marvin_watch.doctor.finding import Finding, fault, ok, warning
from marvin_watch.memory.own_records import read_records
from marvin_watch.memory.survey import Survey
from marvin_watch.policy.arbiter_alerts import SHARE_IT, not_shared
from marvin_watch.policy.plan import FORGET_PEER_AFTER
from marvin_watch.state import records

_TRIES = 3  # Another machine's `doctor` may be swapping too.
_ANOTHER = "Use a plain git server, with no mirror or cache before it, or etcd."
_ALIKE = "Give every machine the same [lease] arbiter and name, and a marvin-watch that knows them."


def check_arbiter(survey: Survey) -> Iterator[Finding]:
    project, theirs = survey.project, _in_use_elsewhere(survey)
    if not project.arbiter:
        if users := [name for name, arbiter in theirs.items() if arbiter is not None]:
            yield fault(f"This machine has no arbiter, though one is in use on {', '.join(users)}.", _ALIKE)
        else:
            yield ok("No arbiter is set, so the shared folder alone says who is in charge.")
        return
    store = id_store(project.arbiter, project.home)
    stored = read_or_make(store)
    yield ok(f'The arbiter answers. This project is called "{project.arbiter.name}" there.')
    yield from (_compare(name, arbiter, id_of(stored)) for name, arbiter in theirs.items())
    yield _check_swaps(store, stored)
    if stranger := Exchange(project, SECONDS).read().stranger:
        yield fault(not_shared(stranger, project.agent), SHARE_IT)
    elif len(survey.membership.roster) < 2:
        yield warning("No other machine is on the roster, so the folder is not shared yet.", SHARE_IT)


def _check_swaps(store: Store, stored: Stored) -> Finding:
    """On the id, which is written again as it is. The lease is not touched."""
    for _ in range(_TRIES):
        if store.swap(stored.version, stored.content):
            if store.swap(stored.version, stored.content) or store.swap(None, stored.content):
                return fault("The arbiter took an outdated write, so two machines could both take over.", _ANOTHER)
            return ok("The arbiter takes a write, and refuses an outdated one, so only one machine can take over.")
        stored = read_or_make(store)
    return fault("The arbiter refuses writes that are up to date, so nobody could take over.", _ANOTHER)


def _compare(name: str, theirs: str | None, ours: str) -> Finding:
    if theirs is None:
        return fault(f"The watcher on {name} uses no arbiter.", _ALIKE)
    if not theirs:
        return warning(f"The watcher on {name} has not reached its arbiter yet.", "Run `marvin-watch doctor` there.")
    if theirs != ours:
        remedy = f"{_ALIKE} If this arbiter was just emptied, look again after one quiet window."
        return fault(f"The watcher on {name} uses another arbiter, or another lease.name.", remedy)
    return ok(f"The watcher on {name} uses the same arbiter.")


def _in_use_elsewhere(survey: Survey) -> dict[str, str | None]:
    """By each other watcher that has not left."""
    project, keyring = survey.project, survey.membership.keyring
    said = {name: record.arbiter for name, (record, _) in read_records(InUse, PREFIX, project, keyring).items()}
    return {
        name: said.get(name)
        for name, (beacon, landed) in sorted(records.read_all(records.Beacon, project, keyring).items())
        if name != project.agent and not beacon.signed_off and survey.now < landed + FORGET_PEER_AFTER
    }
