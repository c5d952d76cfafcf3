"""The handoff for programs. Withheld text is absent."""

from typing import Any

from marvin_watch.base.secrets import masked_data
from marvin_watch.base.shapes import as_document
from marvin_watch.ferryman.names import shown
from marvin_watch.ferryman.timestamps import render
from marvin_watch.handoff import fleet
from marvin_watch.handoff.findings import gather
from marvin_watch.memory.pages import Memory, Page
from marvin_watch.memory.session_notes import Notes, Prompt
from marvin_watch.memory.survey import Survey


def handoff_data(survey: Survey) -> dict[str, Any]:
    holder, membership = survey.situation.holder, survey.membership
    findings = gather(survey)
    data = {
        "project": survey.project.name,
        "holder": holder and holder.lease.agent,
        "live": holder is not None and holder.is_live(survey.now),
        "pages": [page_data(page) for page in in_order(survey.memory, survey.situation.page)],
        "roster": [
            {
                "name": name,
                "role": shown(member.role),
                "has_key": name in membership.pins,
                "trusted": membership.keyring.trusts(name),
            }
            for name, member in membership.roster.items()
        ],
        "tasks": [
            {
                "id": name,
                "state": state,
                "holder": task.standing and task.standing.holder,
                "verified": task.verified,
            }
            | _unless_withheld("title", task.text)
            for name, (state, task) in fleet.states(survey).items()
        ],
        "questions": [
            {"asked_by": question.acts[0].actor, "asked_at": render(question.created_at)}
            | _unless_withheld("text", question.text)
            for question in survey.fleet.open_questions()
        ],
        "approvals": [{"task": each.task, "master": each.master} for each in survey.situation.approvals],
        "problems": [
            problem._asdict() for problem in (*survey.memory.problems, *membership.problems(), *survey.fleet.problems())
        ],
        "previous_end": findings.handover.previous_end or None,
        "session": _notes_data(findings.notes),
        "git": findings.tree and as_document(findings.tree),
        "shared_git": [
            {"agent": shared.agent, "at": render(shared.at)} | as_document(shared.tree)
            for shared in findings.shared
            if shared.tree
        ],
    }
    return masked_data(data)


def _notes_data(notes: Notes) -> dict[str, Any] | None:
    def prompt(said: Prompt) -> dict[str, str]:
        """With only the fields that say something."""
        more = {"kind": said.kind, "asked": said.asked, "question": said.question, "attached": said.attached}
        return {"at": render(said.at), "text": said.text} | {name: text for name, text in more.items() if text}

    data = {
        "first_prompt": notes.objective and prompt(notes.objective),
        "prompts": list(map(prompt, notes.prompts)),
        "todos": [{"text": todo.text, "status": todo.status} for todo in notes.todos],
        "open_plan": notes.open_plan or None,
        "last_reply": notes.reply or None,
        "summary": notes.summary or None,
        "problem": notes.gap or None,
    }
    return data if any(data.values()) else None


def in_order(memory: Memory, first: Page | None = None) -> list[Page]:
    return sorted(memory.pages.values(), key=lambda page: (page == first, page.claimed_date or 0), reverse=True)


def page_data(page: Page) -> dict[str, Any]:
    return {
        "agent": shown(page.agent, 128),
        "signature": page.signature,
        "trusted": page.trusted,
        "updated_at": None if page.claimed_date is None else render(page.claimed_date),
    } | (page.brief.sections() if page.brief else {"withheld": page.withheld})


def _unless_withheld(key: str, text: str | None) -> dict[str, Any]:
    return {} if text is None else {key: text}
