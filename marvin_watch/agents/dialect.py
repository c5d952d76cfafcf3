"""Hooks in one shape, and the dialect that the CLIs have in common. Each CLI's file says where it differs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from marvin_watch import agents
from marvin_watch.agents.events import Event, Gauge, Kind, answers, todo_list
from marvin_watch.agents.records import Record, field, first_text, list_at, record_in, text_at

_LONGEST_SESSION, _LONGEST_PATH = 200, 4096
_FILE_KEYS = ("file_path", "filePath", "notebook_path")


class HookEvent(Enum):
    START = auto()
    PROMPT = auto()
    BEFORE_TOOL = auto()
    AFTER_TOOL = auto()
    ASK = auto()  # A permission prompt opens.
    ANSWER = auto()
    COMPRESS = auto()
    STOP = auto()
    INTERRUPT = auto()
    FAILURE = auto()
    END = auto()
    LISTEN = auto()  # After a tool call of a run that has no other hook: it only asks for the human's messages.


TOOL_EVENTS = (HookEvent.BEFORE_TOOL, HookEvent.AFTER_TOOL)


class Payload(NamedTuple):
    name: str  # The CLI's own name for the event.
    moment: HookEvent
    vendor: str  # Empty for a CLI that we do not know.
    session: str
    transcript: str = ""
    cwd: str = ""
    subagent: bool = False
    why: str = ""  # A start's source, an end's reason, a compression's trigger or a failure's code.
    tool: str = ""
    command: str = ""
    output: str = ""  # The tool's, or the message of a failure.
    auto_resume: bool = False  # The CLI prompts itself, once a limit has reset.
    second_pass: bool = False  # A hook has kept this turn from stopping before.
    by_hand: bool = False  # The human ended the session.
    unheard: bool = False  # The CLI drops what a hook says now.
    old_session_stays: bool = False  # The CLI starts a session without closing the one before.
    events: tuple[Event, ...] = ()  # What it shows for the session notes.
    gauges: tuple[Gauge, ...] = ()  # How to read its transcript for the request at 90%.
    question: str = ""  # What it puts to the human, in the agent's words.
    asker: str = ""  # The subagent's id.
    files: tuple[str, ...] = ()  # Those that an edit tool changes.
    call: str = ""  # Names its tool call, alike before and after.
    planning: bool | None = None  # Whether the session is in plan mode, if this shows it.
    background: bool = False  # The turn ends, and the session waits for its own job or wake-up.

    @property
    def typed(self) -> str | None:
        """The human's words, if this is a prompt of theirs."""
        if self.moment is not HookEvent.PROMPT or self.auto_resume or self.subagent:
            return None
        said = (event.text for event in self.events if event.kind in (Kind.PROMPT, Kind.GOAL))
        return next((text for text in said if not text.startswith("marvin-watch: ")), None)

    @property
    def reply(self) -> str:
        return next((event.text for event in self.events if event.kind is Kind.REPLY), "")


class Reply(NamedTuple):
    tell: str = ""  # Added to what the model reads.
    handoff: bool = False  # Follows `tell`.
    refuse: str = ""  # Stops the tool call, the automatic prompt or the end of the turn.
    allow: bool = False  # The tool call needs no permission.
    notice: str = ""  # For the human.


class HookDialect:
    file = "settings.json"  # In the CLI's config folder, and in the project's `.NAME` folder.
    events: Mapping[str, HookEvent] = {
        "SessionStart": HookEvent.START,
        "UserPromptSubmit": HookEvent.PROMPT,
        "PreToolUse": HookEvent.BEFORE_TOOL,
        "PostToolUse": HookEvent.AFTER_TOOL,
        "PermissionRequest": HookEvent.ASK,
        "Stop": HookEvent.STOP,
        "SessionEnd": HookEvent.END,
    }
    after_install = "Start it afresh to load them."
    project_variable: str | None = None  # Names the folder that the session started in.
    off_switch = ""  # A key of its settings that switches all hooks off.
    worktree_flags: tuple[str, ...] = ()  # With one of these, its session begins in a worktree that it makes.
    awaits_end = True  # Its process outlives the hook for the end of its session.
    silent_at_limit = False  # No hook fires then, so the watcher follows the transcript.
    # Where a hook can spare the human the permission prompt for a brief. With None, a brief is not invited.
    allows_at: HookEvent | None = None
    headless_words: tuple[str, ...] = ("-p", "--print")  # Any of these on its command line.
    reply_key = "last_assistant_message"
    todo_tools = ("todowrite", "update_plan", "write_todos")
    question_tool: str | None = None  # It puts its `questions` to the human.
    edit_tools: tuple[str, ...] = ()
    # The fields that change from one tool call to the next. A change in any other ends a pass.
    call_fields: tuple[str, ...] = ("hook_event_name", "tool_name", "tool_input", "tool_response", "tool_use_id")

    def special_tools(self) -> tuple[str, ...]:
        """Those whose calls show something for the notes, or ask the human. No pass covers them."""
        return (*self.todo_tools, *filter(None, [self.question_tool]))

    def entry(self, event: str, command: str) -> Record:
        """Our group of handlers for one event, as its settings file holds it."""
        return {"hooks": [{"type": "command", "command": command, "timeout": self.timeout(event)}]}

    def timeout(self, event: str) -> int:
        return 30

    def flags(self, entries: Mapping[str, Record], argv: Sequence[str], folder: Path) -> list[str]:
        """Flags that add these hooks to one run of `argv`, if the CLI has such. `folder` lasts as long as the run."""
        return []

    def is_trusted(self, file: Path, argv: Sequence[str], config_folder: Path) -> bool:
        """Whether it runs the hooks in that settings file."""
        return True

    def recognises(self, record: Record) -> bool:
        """For hooks that 0.1.0 installed, whose command does not name its CLI."""
        return False

    def parse(self, record: Record, vendor: str) -> Payload | None:
        """None for anything that is no business of ours."""
        name, session = text_at(record, "hook_event_name"), text_at(record, "session_id")
        if name not in self.events or not 0 < len(session) <= _LONGEST_SESSION:
            return None
        payload = Payload(
            name,
            self.events[name],
            vendor,
            session,
            _path(record, "transcript_path"),
            _path(record, "cwd"),
            subagent=bool(record.get("agent_id")),
            why=first_text(record, "source", "reason", "trigger", "error"),
            tool=text_at(record, "tool_name"),
            command=text_at(record, "tool_input", "command"),
            output=_tool_output(record),
            planning=True if record.get("permission_mode") == "plan" else None,
            second_pass=record.get("stop_hook_active") is True,
            asker=text_at(record, "agent_id")[:_LONGEST_SESSION],
            files=_files(record) if text_at(record, "tool_name") in self.edit_tools else (),
        )
        payload = payload._replace(events=tuple(self.noted(record, payload)), question=self.asks(record, payload))
        return self.refine(payload, record)

    def asks(self, record: Record, payload: Payload) -> str:
        """What the human is being asked, if anything. Never a file's contents."""
        if payload.tool == self.question_tool and payload.moment in (HookEvent.BEFORE_TOOL, HookEvent.ASK):
            return " ".join(map(_question, list_at(record, "tool_input", "questions"))) or "It has a question."
        if payload.moment is not HookEvent.ASK:
            return ""
        subject = first_text(record.get("tool_input"), "file_path", "url")
        return permission_for(payload.tool, ", ".join(payload.files) or payload.command or subject)

    def is_dismissal(self, row: Record) -> bool:
        """This row of a transcript shows a prompt refused or dismissed, for a CLI that fires no hook then."""
        return False

    def is_planning(self, row: Record) -> bool | None:
        """Whether this row of a transcript begins a turn in plan mode, for a CLI whose hooks do not say."""
        return None

    def is_interactive(self, argv: Sequence[str], env: Mapping[str, str], *, piped: bool) -> bool:
        """A human sits at this process of the CLI. `piped`: its standard input is known to be no terminal."""
        return not any(word.partition("=")[0] in self.headless_words for word in argv[1:])

    def begins_planning(self, argv: Sequence[str]) -> bool:
        """Its command line asks for plan mode, for a CLI whose hooks do not say."""
        return False

    def restarts(self, env: Mapping[str, str]) -> bool:
        """The CLI starts this session again if it crashes."""
        return False

    def noted(self, record: Record, payload: Payload) -> Iterator[Event]:
        if payload.moment is HookEvent.PROMPT:
            for event in self.prompt(text_at(record, "prompt")):
                yield event._replace(attached=self.attached(record))
        if payload.moment is HookEvent.AFTER_TOOL and payload.tool == self.question_tool:
            response = record.get("tool_response")
            given = field(record_in(text_at(response) or text_at(response, "llmContent")) or response, "answers")
            yield from answers(field(record, "tool_input", "questions"), given)
        if payload.moment is not HookEvent.FAILURE and (reply := text_at(record, self.reply_key)):
            yield Event(Kind.REPLY, reply)
        if summary := text_at(record, "compact_summary"):
            yield Event(Kind.SUMMARY, summary)
        if payload.moment is HookEvent.AFTER_TOOL and payload.tool.lower() in self.todo_tools:
            yield from todo_list(field(record, "tool_input", "todos") or field(record, "tool_input", "plan") or [])

    def prompt(self, text: str) -> Iterator[Event]:
        """The human's part of what the CLI calls a prompt."""
        yield Event(Kind.PROMPT, text)

    def attached(self, record: Record) -> str:
        """What came with a prompt."""
        return ""

    def refine(self, payload: Payload, record: Record) -> Payload:
        """Fill in what only this CLI says."""
        return payload

    def render(self, payload: Payload, reply: Reply) -> Record | None:
        if reply.allow:
            is_asked = payload.moment is HookEvent.ASK
            consent = {"decision": {"behavior": "allow"}} if is_asked else {"permissionDecision": "allow"}
            return {"hookSpecificOutput": {"hookEventName": payload.name, **consent}}
        if reply.refuse and payload.moment is not HookEvent.BEFORE_TOOL:
            return {"decision": "block", "reason": reply.refuse}
        denial = {"permissionDecision": "deny", "permissionDecisionReason": reply.refuse}
        fields = denial if reply.refuse else {"additionalContext": reply.tell}
        return {"hookSpecificOutput": {"hookEventName": payload.name, **fields}} if reply.refuse or reply.tell else None

    def fullness(self, text: str) -> float:
        """The share of what a hook may tell the model that this text takes."""
        return 0

    def is_server(self, argv: Sequence[str]) -> bool:
        """This process runs the hooks of many terminals."""
        return False

    def is_terminal(self, argv: Sequence[str]) -> bool:
        """This process of the CLI is one of those terminals."""
        return True


def transcript_name(record: Record) -> str:
    return text_at(record, "transcript_path").replace("\\", "/").rpartition("/")[2]


def permission_for(tool: str, subject: str) -> str:
    what = tool or "this"
    return f"Allow {what}: {subject}?" if subject else f"Allow {what}?"


def _question(asked: object) -> str:
    options = " / ".join(text_at(option, "label") for option in list_at(asked, "options"))
    return text_at(asked, "question") + (f" ({options})" if options else "")


def _files(record: Record) -> tuple[str, ...]:
    """An edit that names none is taken to be in the working folder."""
    if named := first_text(record.get("tool_input"), *_FILE_KEYS):
        return (named,)
    patch = first_text(record.get("tool_input"), "command", "patchText")
    return tuple(re.findall(r"(?m)^\*\*\* (?:\w+ File|Move to): (.+?)\r?$", patch)[:100]) or (".",)


def _tool_output(record: Record) -> str:
    response = field(record, "tool_response")
    parts = (text_at(response, key) for key in ("stdout", "stderr", "llmContent"))
    return "\n".join(filter(None, (text_at(response), *parts, text_at(record, "error"))))


def _path(record: Record, key: str) -> str:
    path = text_at(record, key)
    return path if len(path) <= _LONGEST_PATH and "\0" not in path else ""


def read_payload(content: bytes, cli: str | None = None) -> Payload | None:
    """None for anything that is no business of ours. Hooks that 0.1.0 installed do not name their CLI."""
    record = record_in(content.decode("utf-8-sig", errors="replace").strip()) or {}
    cli = cli or next((name for name in agents.BUILT_IN if dialect_of(name).recognises(record)), "")
    return dialect_of(cli).parse(record, cli if cli and agents.find(cli) else "")


def dialect_of(vendor: str) -> HookDialect:
    cli = agents.find(vendor) if vendor else None
    return (cli and (cli.hooks or cli.plugin_hooks)) or HookDialect()
