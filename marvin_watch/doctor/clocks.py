"""Clock skew: the date that a record was signed with, against when it reached this disk."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from marvin_watch.base.times import DAY, MINUTE, format_duration
from marvin_watch.doctor.finding import Finding, Level, fault, ok, warning
from marvin_watch.memory.lease import claims
from marvin_watch.memory.survey import Survey
from marvin_watch.project.config import LeaseRules
from marvin_watch.state import records

_TOLERANCE = MINUTE
_REMEDY = "Turn on network time on both machines (`timedatectl set-ntp true`, or in the system's settings)."


class Arrival(NamedTuple):
    writer: str
    signed: int
    landed: int


def check_clocks(survey: Survey) -> Iterator[Finding]:
    return judge_clocks(_arrivals(survey), survey.project.rules, survey.now)


def judge_clocks(arrivals: Iterable[Arrival], rules: LeaseRules, now: int) -> Iterator[Finding]:
    """Syncing can only delay a record, so each writer's promptest one says the most."""
    leads: dict[str, int] = {}
    for writer, signed, landed in arrivals:
        if landed > now + _TOLERANCE:
            yield fault(
                f"A record arrived {format_duration(landed - now)} from now: this machine's clock went back.", _REMEDY
            )
            return
        if now - landed < DAY:
            leads[writer] = max(signed - landed, leads.get(writer, signed - landed))
    found = []
    for writer, lead in sorted(leads.items()):
        if lead > _TOLERANCE:
            level = Level.FAULT if lead > rules.quiet_after // 3 else Level.WARNING
            found.append(
                Finding(level, f"{writer}'s clock is at least {format_duration(lead)} ahead of this one.", _REMEDY)
            )
        elif -lead > _TOLERANCE + rules.sync_delay:
            text = (
                f"{writer}'s records arrived {format_duration(-lead)} after their dates: a slow clock, or a late sync."
            )
            found.append(warning(text, f"{_REMEDY} If they agree and this stays, raise watch.sync_delay."))
    agree = f"The clock here agrees with the records of {', '.join(sorted(leads))}."
    yield from found or [
        ok(agree) if leads else Finding(Level.SKIPPED, "No record has arrived in the last day to compare clocks by.")
    ]


def _arrivals(survey: Survey) -> Iterator[Arrival]:
    memory = survey.memory
    for agent, page in memory.pages.items():
        if page.verified:
            yield Arrival(agent, page.verified.updated_at, memory.landed[agent, "brief"])
    for claim in claims(memory, survey.now):
        yield Arrival(claim.agent, claim.released_at or claim.holding.touched_at, memory.landed[claim.agent, "holding"])
    for name, (beacon, landed) in records.read_all(records.Beacon, survey.project, survey.membership.keyring).items():
        yield Arrival(name, beacon.at, landed)
    # A task has one arrival, that of its newest file. So its records can show a fast clock, but not a slow one.
    for entry in survey.fleet.entries.values():
        yield from (Arrival(actor, at, entry.landed) for _, actor, at in entry.summary.acts if at > entry.landed)
