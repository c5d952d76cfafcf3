"""A step of the migration: the sessions and successors that releases 0.1.0 and 0.2.0 noted become terms."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from marvin_watch.base.errors import MarvinError
from marvin_watch.channel import timestamps
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.system.files import remove_file

Document = dict[str, Any]

SESSIONS, SUCCESSORS, RUNNER = "inbox/sessions.json", "human/successors.json", "runner.json"
_AS_THEY_WERE = ("token", "earlier", "switching", "told", "caught_up")
_OF_A_PROMPT = ("since", "question", "asker", "call", "command")
_OF_A_LAUNCH = ("run", "successor", "edits", "ended", "how", "commits", "commit_count", "files", "file_count")


def gather_terms(where: Home) -> None:
    """It does not wait for an older watcher to end, or the hooks would lose their session meanwhile.

    That watcher goes on noting its successors, so this is repeated. The sessions' file is deleted at once, as the
    watcher must not act on one that nobody keeps up.
    """
    before = _load(where.terms, "terms")
    terms = list(before)
    with suppress(LookupError, TypeError, ValueError, AttributeError):  # Damaged records were always written anew.
        if not any(term.get("hooked") for term in terms):
            terms += [_of_session(session) for session in _load(where.folder / SESSIONS, "runs")]
        for successor in _load(where.folder / SUCCESSORS, "runs"):
            terms = _with_successor(terms, successor)
    if terms != before:
        home.save(where.terms, {"terms": terms})
    remove_file(where.folder / SESSIONS)
    remove_file(where.folder / RUNNER)  # It only woke the watcher a moment sooner.


def _load(file: Path, key: str) -> list[Document]:
    with suppress(MarvinError):
        return home.load(file, lambda document: list(document[key]), remedy="") or []
    return []


def _of_session(session: Document) -> Document:
    space = session.get("space", "")
    started_by = "run" if session.get("token") else "human"
    agent = {
        "cli": session["vendor"],
        "session": session["session"],
        "transcript": session["transcript"],
        "process": {"pid": session["pid"], "space": space},
        "server": {"pid": session.get("server", 0), "space": space},
        "account": session.get("account", ""),
        "started_by": "watcher" if session["supervised"] else started_by,
    }
    return {
        "id": session["term"],
        "signer": session["agent"],
        "began": timestamps.parse(session["term"].rpartition("@")[2]),
        "agent": agent,
        "ending": session["stopped"],
        "hooked": True,
        "closed": session["ended"],
        "prompts": [dict(zip(_OF_A_PROMPT, prompt, strict=True)) for prompt in session.get("prompts", ())],
        **{name: session[name] for name in _AS_THEY_WERE if name in session},
    }


def _with_successor(terms: list[Document], successor: Document) -> list[Document]:
    """Its launch goes to the term that has it already, or else to that of its session, or else to a new one."""
    launch = {"at": successor["began"], **{name: successor[name] for name in _OF_A_LAUNCH}}
    own = [term for term in terms if term["token"] == successor["token"]]
    if not own:
        agent = {"folder": successor["folder"], "started_by": "watcher"}
        term = {"id": "", "signer": "", "began": successor["began"], "agent": agent, "token": successor["token"]}
        return [term | {"launch": launch}, *terms]
    old = next((term for term in own if term.get("launch")), own[-1])
    new = old | {"launch": launch, "agent": old["agent"] | {"folder": successor["folder"]}}
    return [new if term is old else term for term in terms]
