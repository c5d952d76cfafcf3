"""The handoff's text. Every line that someone else wrote is quoted, so none can pass for ours."""

import re

from marvin_watch.base.text import one_line, plain
from marvin_watch.base.times import SECOND, span
from marvin_watch.channel.names import shown
from marvin_watch.channel.records.marvin import Brief
from marvin_watch.channel.timestamps import render
from marvin_watch.memory import notes
from marvin_watch.memory.lineage import newest_first
from marvin_watch.memory.resume import work
from marvin_watch.memory.resume.budget import DEFAULT_CHARS, Block, Need, fit
from marvin_watch.memory.survey import Survey

TITLES = {
    "objective": "Objective",
    "deadline": "Deadline",
    "constraints": "Constraints",
    "in_flight": "In flight",
    "decided": "Decided",
    "rejected": "Rejected",
    "waiting_on_human": "Waiting on the human",
    "next": "Next",
}
_NEEDS = {
    "objective": Need.OBJECTIVE,
    "deadline": Need.NEXT,
    "constraints": Need.CONSTRAINTS,
    "next": Need.NEXT,
}


def handoff(survey: Survey, max_chars: int = DEFAULT_CHARS, *, for_holder: bool = False) -> str:
    """`for_holder`: the reader is the run that the lease was taken for."""
    blocks = [
        *_the_brief(survey),
        Block("## Author and lease", f"{_author(survey)}\n{_lease(survey, for_holder)}", Need.NEXT),
        *_earlier_pages(survey),
        Block("## Roster", _roster(survey), Need.LISTS),
        *work.blocks(survey),
        *_for_the_human(survey),
    ]
    return fit(blocks, max_chars)


def quoted(text: str) -> str:
    # A backslash keeps a heading, an underline, a fence or a tag from being one even inside the quote.
    lines = (re.sub(r"^([\s>]*)(#|=+\s*$|-+\s*$|```|~~~|<)", r"\1\\\2", line) for line in plain(text).splitlines())
    return "\n".join(f"> {line}".rstrip() for line in lines)


def _the_brief(survey: Survey) -> list[Block]:
    title = f"# Marvin: the orchestrator's memory for {survey.project.name}"
    page, written = survey.situation.page, survey.situation.page_at
    if page is None:
        return [Block(title, "Nobody has written a brief yet. Ask the human for the objective.", Need.OBJECTIVE)]
    if page.brief is None or written is None:
        why = f"**The last holder's brief is withheld**: {page.withheld}. Ask the human before you act."
        return [Block(title, why, Need.OBJECTIVE)]

    age = survey.now - written
    lead = f"The brief, by {page.agent}, written {span(age)} ago. Quoted lines are signed text."
    if age > survey.project.rules.stale_after:
        lead += "\n**This brief is stale.** Check it against the work in flight below before you act on it."
    blocks = [Block(title, lead, Need.OBJECTIVE)]
    for name, text in page.brief.sections().items():
        if text.strip() and name != "waiting_on_human":
            blocks.append(Block(f"## {TITLES[name]}", quoted(text.strip("\n")), _NEEDS.get(name, Need.SECTIONS)))
    return blocks


def _author(survey: Survey) -> str:
    page = survey.situation.page
    if page is None:
        return "- There is no page."
    if page.brief is None:
        return f"- The page of {shown(page.agent)} is withheld (signature: {page.signature})."
    written = render(page.brief.updated_at // SECOND * SECOND)
    return f"- {page.agent} wrote the brief at {written}. Its signature is valid and its key is trusted."


def _lease(survey: Survey, for_holder: bool) -> str:
    holder, now = survey.situation.holder, survey.now
    if holder is None:
        return "- Nobody holds Marvin. Take it with `marvin-watch take`."
    lease, free = holder.lease, "The lease is free: take it with `marvin-watch take`."
    if holder.released is not None:
        how = f"stopped ({lease.death.cause})" if lease.death else "released Marvin"
        line = f"- {lease.agent} {how} {span(now - holder.released)} ago. {free}"
    elif for_holder:
        line = f"- You hold Marvin, as {lease.agent}."
    elif holder.is_live(now):
        heard = "is starting" if lease.starting else f"was heard {span(now - holder.heard)} ago"
        line = f"- {lease.agent} holds Marvin and {heard}. Unless that is you, do not issue orders."
    else:
        line = f"- {lease.agent} held Marvin and has been silent for {span(now - holder.heard)}. {free}"
    note = lease.holding.note
    if note.strip() in ("", notes.release_note()) or notes.is_starting(note):
        return line
    if not holder.trusted:
        return f"{line} Its note is withheld: the name is not trusted here."
    return f"{line} Its note:\n{quoted(one_line(note, 400))}"


def _earlier_pages(survey: Survey) -> list[Block]:
    leading = survey.situation.page
    current = leading.brief if leading else None
    said = _lines(current) if current else set()
    blocks = []
    for brief in newest_first(survey.memory):
        by = f"{brief.agent}, {span(survey.now - brief.updated_at)} ago"
        parts = []
        for name, text in brief.sections().items():
            new = "\n".join(
                line for line in plain(text).splitlines() if line.strip() and (name, line.strip()) not in said
            )
            if new and name == "constraints" and not any(section == name for section, _ in said):
                # `ferry` starts a page blank, so these are likely the constraints in force.
                blocks.append(Block(f"### Constraints, from {by}", quoted(new), Need.CONSTRAINTS))
            elif new:
                parts.append(f"{TITLES[name]}:\n{quoted(new)}")
        said |= _lines(brief)
        if parts:
            blocks.append(Block(f"### From {by}", "\n\n".join(parts), Need.OLD_PAGES))
    if blocks:
        lead = "What they say that the brief does not. Where they differ, the brief holds."
        blocks.insert(0, Block("## Other pages", lead, Need.CONTEXT))

    faults = [*survey.memory.problems, *survey.membership.problems()]
    untrusted = [page.withheld for page in survey.memory.pages.values() if page.verified and not page.trusted]
    if withheld := [f"- {item}" for item in (*untrusted, *faults)]:
        blocks.append(Block("## Withheld", "\n".join(withheld), Need.LISTS))
    return blocks


def _lines(brief: Brief) -> set[tuple[str, str]]:
    return {(name, line.strip()) for name, text in brief.sections().items() for line in plain(text).splitlines()}


def _roster(survey: Survey) -> str:
    lines = []
    for name, member in survey.membership.roster.items():
        pin = survey.membership.pins.get(name)
        remark = ", no key" if pin is None else "" if pin.trusted else ", not trusted"
        lines.append(f"- {shown(name)} ({shown(member.role, 24)}{remark})")
    return "\n".join(lines) or "Nobody is on it."


def _for_the_human(survey: Survey) -> list[Block]:
    page = survey.situation.page
    parts = []
    if page and page.brief and page.brief.waiting_on_human.strip():
        parts.append(quoted(page.brief.waiting_on_human.strip("\n")))
    for question in survey.fleet.open_questions():
        asked = f"Unanswered question from {question.acts[0].actor}, {span(survey.now - question.created_at)} ago"
        parts.append(f"{asked}:\n{quoted(question.text)}" if question.text else f"{asked} (text withheld).")
    nothing = "The brief names nothing, and no question is open."
    return [Block(f"## {TITLES['waiting_on_human']}", "\n\n".join(parts) or nothing, Need.SECTIONS)]
