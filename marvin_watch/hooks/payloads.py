"""What Claude Code, Codex and Gemini CLI send to a hook, in one shape."""

from enum import Enum, auto
from typing import NamedTuple

from marvin_watch import _keep_old_names
from marvin_watch.agents.records import Record, field, record_in, text_at

MAX_PAYLOAD_BYTES = 64 * 2**20

_AUTO_RESUME = "Your claude.ai usage limit has reset"
_LONGEST_SESSION, _LONGEST_PATH = 200, 4096


class HookEvent(Enum):
    START = auto()
    PROMPT = auto()
    BEFORE_TOOL = auto()
    AFTER_TOOL = auto()
    COMPRESS = auto()
    STOP = auto()
    INTERRUPT = auto()
    FAILURE = auto()
    END = auto()


_GEMINI_MOMENTS = {
    "BeforeAgent": HookEvent.PROMPT,
    "BeforeTool": HookEvent.BEFORE_TOOL,
    "AfterTool": HookEvent.AFTER_TOOL,
    "AfterAgent": HookEvent.STOP,
    "PreCompress": HookEvent.COMPRESS,
}
_MOMENTS = {
    "SessionStart": HookEvent.START,
    "UserPromptSubmit": HookEvent.PROMPT,
    "PreToolUse": HookEvent.BEFORE_TOOL,
    "PostToolUse": HookEvent.AFTER_TOOL,
    "PostToolUseFailure": HookEvent.AFTER_TOOL,
    "Stop": HookEvent.STOP,
    "Interrupt": HookEvent.INTERRUPT,
    "StopFailure": HookEvent.FAILURE,
    "SessionEnd": HookEvent.END,
    **_GEMINI_MOMENTS,
}


class Payload(NamedTuple):
    name: str  # The CLI's own name for the event.
    moment: HookEvent
    vendor: str
    session: str
    transcript: str = ""
    cwd: str = ""
    subagent: bool = False
    why: str = ""  # A start's source, an end's reason, a compression's trigger or a failure's code.
    tool: str = ""
    command: str = ""
    output: str = ""  # The tool's, or the message of a failure.
    auto_resume: bool = False  # Claude Code prompts itself once a limit has reset.
    second_pass: bool = False  # A hook has kept this turn from stopping before.


def read_payload(content: bytes) -> Payload | None:
    """None for anything that is no business of ours."""
    record = record_in(content.decode("utf-8-sig", errors="replace").strip()) or {}
    name, session = text_at(record, "hook_event_name"), text_at(record, "session_id")
    if name not in _MOMENTS or not 0 < len(session) <= _LONGEST_SESSION:
        return None
    moment, transcript = _MOMENTS[name], _path(record, "transcript_path")
    return Payload(
        name,
        moment,
        _vendor(record, name, transcript),
        session,
        transcript,
        _path(record, "cwd"),
        subagent=bool(record.get("agent_id")),
        why=next(filter(None, (text_at(record, key) for key in ("source", "reason", "trigger", "error"))), ""),
        tool=text_at(record, "tool_name"),
        command=text_at(record, "tool_input", "command"),
        output=text_at(record, "last_assistant_message") if moment is HookEvent.FAILURE else _tool_output(record),
        auto_resume=text_at(record, "prompt").startswith(_AUTO_RESUME),
        second_pass=record.get("stop_hook_active") is True,
    )


def _vendor(record: Record, name: str, transcript: str) -> str:
    if name in _GEMINI_MOMENTS:
        return "gemini"
    if "turn_id" in record or transcript.replace("\\", "/").rpartition("/")[2].startswith("rollout-"):
        return "codex"
    return "gemini" if "timestamp" in record and name in ("SessionStart", "SessionEnd") else "claude"


def _tool_output(record: Record) -> str:
    response = field(record, "tool_response")
    parts = (text_at(response, key) for key in ("stdout", "stderr", "llmContent"))
    return "\n".join(filter(None, (text_at(response), *parts, text_at(record, "error"))))


def _path(record: Record, key: str) -> str:
    path = text_at(record, key)
    return path if len(path) <= _LONGEST_PATH and "\0" not in path else ""


_keep_old_names(globals())
