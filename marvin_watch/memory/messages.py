"""What the human has said with `tell`, and which of it a holder has heard.

An agent here can read this machine's key and write to the channel, so a signature alone does not show the human.
What was said here counts only from `human/`, which a successor's sandbox cannot write, and what was said elsewhere
only under a key that is listed there.
"""

from contextlib import suppress
from typing import Any, NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.ferryman import folder
from marvin_watch.ferryman.codec import Names, compact
from marvin_watch.ferryman.signatures import Keyring
from marvin_watch.ferryman.timestamps import Instant
from marvin_watch.memory.handover import handover_of, last_done
from marvin_watch.memory.lease import Lease
from marvin_watch.memory.own_records import FOLDER, MESSAGES, read_records, write_record
from marvin_watch.memory.tasks import Origin, Tasks, TaskState, with_id
from marvin_watch.project import home
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import local_keys, signer_for

MAX_MESSAGE_BYTES = 4_000  # Quoted, it still fits what a hook may say.
_VERSION, _KEPT, _RECEIPTS_KEPT = 1, 100, 1_000


class Message(NamedTuple):
    at: int
    agent: str
    text: str

    @property
    def id(self) -> str:
        return f"{self.agent}:{self.at}"


class _Said(NamedTuple):
    version: int
    project: str
    agent: str
    times: Names
    texts: Names
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return compact(["marvin-watch-tell", *self[:-2]])

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"{MESSAGES}/tell.{self.agent}.json"


class _Receipt(NamedTuple):
    version: int
    project: str
    agent: str
    at: Instant
    heard: Names
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return compact(["marvin-watch-heard", *self[:-2]])

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"{FOLDER}/heard.{self.agent}.json"


def say(project: Project, agent: str, keyring: Keyring, text: str, now: int) -> Message:
    """Call with the home's lock held."""
    signer, before = signer_for(project, agent, keyring), _said_here(project)
    message = Message(max([now, *(each.at + 1 for each in before)]), agent, text)
    kept = [*before, message][-_KEPT:]
    home.save(project.home.said, {"said": kept})  # First: in a sandbox this fails, and nothing is signed.
    # The default channel lies in the working tree. With nobody else to read it, an empty record wakes the holder.
    has_readers = project.is_shared or keyring.keys.keys() - local_keys(project).keys()
    own = [each for each in kept if each.agent == agent and has_readers]
    times, texts = tuple(str(each.at) for each in own), tuple(each.text for each in own)
    try:
        folder.write(project.channel, signer.sign(_Said(_VERSION, project.ferryman_id or "", agent, times, texts)))
    except (MarvinError, OSError):
        home.save(project.home.said, {"said": before})
        raise
    return message


def with_messages(
    tasks: Tasks, project: Project, keyring: Keyring, lease: Lease | None, now: int, *, session_lives: bool
) -> Tasks:
    """Each message belongs to the task that it finds. An unheard one that finds none answers the last that got stuck.

    With none stuck, it begins a task.
    """
    new = [each for each in said(project, keyring, lease) if each.id not in tasks.seen.messages]
    if not new and not (tasks.current and tasks.current.told):
        return tasks
    known = heard(project, keyring)
    for message in new:
        tasks = tasks._replace(seen=tasks.seen._replace(messages=(*tasks.seen.messages, message.id)[-_RECEIPTS_KEPT:]))
        task = tasks.current
        if not task or task.is_done or (task.state is TaskState.FINISHED and not session_lives):
            if message.id in known:
                continue
            if task := max(tasks.in_state(TaskState.STUCK), key=lambda stuck: stuck.since, default=None):
                tasks = tasks.with_current(task, now)
            else:
                tasks = tasks.with_opened(message.text, Origin.TELL, now, began=min(message.at, now))
                task = tasks.all[-1]
        tasks = tasks.with_changed(task._replace(messages=with_id(task.messages, message.id), told=now))
    if (task := tasks.current) and known.issuperset(task.messages[-1:]):
        tasks = tasks.with_changed(task._replace(told=0))
    return tasks


def said(project: Project, keyring: Keyring, lease: Lease | None) -> list[Message]:
    """Since the work was last `done`, the oldest first."""
    messages = _said_here(project)
    with suppress(MarvinError, OSError):
        if records := read_records(_Said, "tell.", project, keyring, MESSAGES):
            for name in (records.keys() & keyring.trusted) - local_keys(project).keys():
                messages += _messages_in(records[name][0])
    finished, by = last_done(handover_of(project.home, lease), lease) if lease and messages else (0, "")
    return sorted(each for each in messages if each.at > finished or not keyring.trusts(by))


def heard(project: Project, keyring: Keyring) -> set[str]:
    """The ids of what a holder has been given, on any trusted machine."""
    receipts = read_records(_Receipt, "heard.", project, keyring)
    shared = (id for name, (receipt, _) in receipts.items() if keyring.trusts(name) for id in receipt.heard)
    return {*_heard_here(project), *shared}


def note_heard(project: Project, keyring: Keyring, agent: str, messages: list[Message], now: int) -> None:
    """Call with the home's lock held. It is kept here too, so that an old receipt put back repeats nothing."""
    ids = (*_heard_here(project), *(each.id for each in messages))[-_RECEIPTS_KEPT:]
    home.save(project.home.heard, {"heard": ids})
    with suppress(MarvinError, OSError):
        receipt = _Receipt(_VERSION, project.ferryman_id or "", agent, now, ids)
        write_record(receipt, project, keyring)


def _messages_in(record: _Said) -> list[Message]:
    pairs = list(zip(record.times, record.texts, strict=False))[-_KEPT:] if record.version == _VERSION else []
    return [
        Message(int(at), record.agent, text)
        for at, text in pairs
        if at.isdecimal() and len(at) < 20 and len(text.encode(errors="replace")) <= MAX_MESSAGE_BYTES
    ]


def _said_here(project: Project) -> list[Message]:
    def build(document: dict[str, Any]) -> list[Message]:
        return [Message(int(at), str(agent), str(text)) for at, agent, text in document["said"]]

    return home.recall(project.home.said, build) or []


def _heard_here(project: Project) -> list[str]:
    return home.recall(project.home.heard, lambda document: list(map(str, document["heard"]))) or []
