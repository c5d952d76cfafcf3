"""Whether this machine can sign, and whose records count here."""

from collections.abc import Iterator

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import count
from marvin_watch.channel.folder import Problem
from marvin_watch.doctor.finding import Finding, fault, fault_from, ok, warning
from marvin_watch.memory.survey import Survey
from marvin_watch.project.keys import signer_for
from marvin_watch.project.locate import Project
from marvin_watch.project.settings import Settings
from marvin_watch.project.trust import fingerprint, read_membership

_PROBLEMS_SHOWN = 3


def check_keys(project: Project, settings: Settings) -> Iterator[Finding]:
    keyring = read_membership(project).keyring
    for agent in dict.fromkeys([project.agent, *(each.agent for each in settings.successor if each.agent)]):
        try:
            signer = signer_for(project, agent, keyring)
        except (MarvinError, OSError) as error:
            yield fault_from(error)
            continue
        if keyring.trusts(agent):
            yield ok(f"{agent} signs with the key {fingerprint(signer.public_key)}.")
        else:
            yield fault(f"{agent} signs here but is not trusted, so its text is withheld.", _trust(agent))


def check_roster(project: Project) -> Iterator[Finding]:
    members = read_membership(project)
    untrusted = sorted(members.pins.keys() - members.keyring.trusted)
    found = [
        *(
            fault(f"The key of {name} has changed, so what it writes now does not count.", _trust(name))
            for name in members.swapped()
        ),
        *(
            warning(f"{name} is not trusted: it counts as alive, but its text is withheld.", _trust(name))
            for name in untrusted
        ),
        *(warning(f"{problem}.", "Restore that file, or delete it.") for problem in members.unreadable),
    ]
    if project.agent in members.pins and project.agent not in members.roster:
        remedy = f"Restore agents/{project.agent}.json, or run `marvin-watch init`."
        found.append(fault(f"{project.agent} is not in the list of agents, so others cannot verify it.", remedy))
    if not members.roster and not found:
        found.append(fault("The list of agents is empty.", "Let the folder sync, or run `marvin-watch init`."))
    yield from found or [ok(f"{count(len(members.pins), 'name')} with a key, all trusted.")]


def check_records(survey: Survey) -> Iterator[Finding]:
    page, problems = survey.situation.page, [*survey.memory.problems, *survey.fleet.problems()]
    if survey.memory.vanished:
        yield fault(
            f"The records in {survey.project.channel / 'marvin'} have vanished, so no death can be noticed.",
            f"Restore the folder or, to start afresh, delete {survey.project.home.last_good}.",
        )
    elif page and page.withheld:
        remedy = _trust(page.agent) if page.verified else "Have its author write the brief again."
        yield fault(f"The last agent's brief is withheld, so no successor can start: {page.withheld}.", remedy)
    elif not problems:
        yield ok(f"{count(len(survey.memory.pages), 'brief')} in the shared folder, and every record verifies.")
    if problems:
        yield _refused(problems)


def _refused(problems: list[Problem]) -> Finding:
    examples = "; ".join(map(str, problems[:_PROBLEMS_SHOWN])) + "; ..." * (len(problems) > _PROBLEMS_SHOWN)
    return warning(
        f"{count(len(problems), 'record')} refused: {examples}.",
        "Let the folder sync. If they stay, find out who wrote them, and restore or delete them.",
    )


def _trust(name: str) -> str:
    return f"Compare fingerprints with `marvin-watch trust` on both machines, then: marvin-watch trust {name}"
