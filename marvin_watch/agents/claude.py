"""Claude Code."""

import re
from collections.abc import Iterator

from marvin_watch.agents.dialect import HookDialect, HookEvent, Payload, transcript_name
from marvin_watch.agents.errors.cli_error import CliError
from marvin_watch.agents.events import WORK, Event, Kind, failed, todo_list, tool_call
from marvin_watch.agents.interface import ALLOWED_PROGRAMS, MAX_TURNS, AgentCli, Invocation, LaunchSpec
from marvin_watch.agents.records import Record, field, list_at, text_at, texts_in

_MAX_DOLLARS = 20
_AUTO_RESUME = "Your claude.ai usage limit has reset"
# How the prompts start that it gives itself: a notification, a command's output, another session's message.
_NOT_TYPED = rf"\s*(?:<(?:[a-z]+(?:-[a-z]+)+|channel)[ >]|\[Request interrupted|{_AUTO_RESUME})"


class _Hooks(HookDialect):
    events = {**HookDialect.events, "PostToolUseFailure": HookEvent.AFTER_TOOL, "StopFailure": HookEvent.FAILURE}
    after_install = "Start Claude Code afresh to load them."
    project_variable = "CLAUDE_PROJECT_DIR"

    def recognises(self, record: Record) -> bool:
        is_uuid = [len(part) for part in transcript_name(record).removesuffix(".jsonl").split("-")] == [8, 4, 4, 4, 12]
        return is_uuid and not record.keys() & {"timestamp", "turn_id"}

    def refine(self, payload: Payload, record: Record) -> Payload:
        return payload._replace(
            output=text_at(record, "last_assistant_message") if payload.moment is HookEvent.FAILURE else payload.output,
            auto_resume=text_at(record, "prompt").startswith(_AUTO_RESUME),
            by_hand=payload.why in ("prompt_input_exit", "logout"),
        )

    def noted(self, record: Record, payload: Payload) -> Iterator[Event]:
        yield from super().noted(record, payload)
        if payload.name == "PostToolUse" and payload.tool in ("TaskCreate", "TaskUpdate"):
            yield from _task(record.get("tool_response"))

    def prompt(self, text: str) -> Iterator[Event]:
        return _typed(text)

    def fullness(self, text: str) -> float:
        return len(text.encode("utf-16-le", errors="replace")) / 2 / 9_500  # It cuts at 10,000 UTF-16 units.


class _Claude(AgentCli):
    name, title = "claude", "Claude Code"
    hooks = _Hooks()
    session_variables = (
        *("CLAUDECODE", "CLAUDE_PID", "CLAUDE_PROJECT_DIR", "CLAUDE_ENV_FILE", "AI_AGENT"),
        *("CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_SIMPLE"),
        *("CLAUDE_CODE_SESSION_*", "CLAUDE_CODE_CHILD_*", "CLAUDE_CODE_MESSAGING_*"),
    )
    id_variables, pid_variable = ("CLAUDE_CODE_SESSION_ID",), "CLAUDE_PID"
    home_variables = ("CLAUDE_CONFIG_DIR",)
    api_keys = ("CLAUDE_API_KEY",)
    subscription_tokens = ("CLAUDE_CODE_OAUTH_TOKEN",)

    def command(self, launch: LaunchSpec) -> Invocation:
        argv = ["claude", "-p", "--permission-mode", "dontAsk"]
        argv += ["--allowedTools", *(f"Bash({program} *)" for program in ALLOWED_PROGRAMS)]
        argv += ["--max-turns", str(MAX_TURNS), "--max-budget-usd", str(_MAX_DOLLARS)]
        return Invocation([*argv, "--output-format", "stream-json", "--verbose"], {})

    def output_events(self, record: Record) -> Iterator[Event]:
        match record:
            case {"parent_tool_use_id": str()}:  # A subagent's words and trouble are its own.
                yield from [WORK] * (record.get("type") in ("assistant", "user"))
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", **limit}}:
                if not limit.get("isUsingOverage"):
                    yield failed(CliError(code="usage_limit_reached", resets_at=limit.get("resetsAt")))
            case {"type": "result", "is_error": True} | {"is_api_error_message": True} | {"subtype": "api_retry"}:
                yield failed(_error(record))
            case {"subtype": "init", "session_id": str(session)}:
                yield Event(Kind.SESSION, id=session)
            case {"subtype": "permission_denied"}:
                yield Event(Kind.DENIAL, text_at(record, "tool_name"), text_at(record, "tool_use_id"))
            case {"type": "assistant" | "user"}:
                yield from list(_content(record)) or [WORK]
            case {"type": "result"} if "error" not in record:
                yield WORK

    def transcript_events(self, record: Record) -> Iterator[Event]:
        match record:
            case {"isSidechain": True} | {"isMeta": True}:  # A subagent, or a note of the CLI's own.
                pass
            case {"isApiErrorMessage": True}:
                yield failed(_error(record))
            case {"isCompactSummary": True}:
                yield Event(Kind.SUMMARY, texts_in(field(record, "message", "content")))
            # The first is all that is left of words typed in mid-turn, if it is killed before it takes them up.
            case {"operation": "enqueue", "content": str(text)}:
                yield from _typed(text)
            case {"attachment": {"type": "queued_command", "origin": {"kind": "human"}, "prompt": prompt}}:
                yield from _typed(texts_in(prompt))
            # A person types /usage or /exit at a limit, and those reach no model.
            case {"type": "assistant" | "user"}:
                if not text_at(record, "message", "content").startswith(("<command-name>", "<local-command-")):
                    yield from (*_content(record), *_prompt(record), WORK)


def _prompt(record: Record) -> Iterator[Event]:
    is_human = text_at(record, "origin", "kind") in ("", "human") and record.get("promptSource") != "system"
    if record["type"] == "user" and is_human and "toolUseResult" not in record:
        yield from _typed(texts_in(field(record, "message", "content")))


def _typed(text: str) -> Iterator[Event]:
    if text and not re.match(_NOT_TYPED, text):
        yield Event(Kind.PROMPT, re.sub(r"</?pasted_content[^>]{0,100}>", "", text))


def _task(result: object) -> Iterator[Event]:
    """What TaskCreate or TaskUpdate did. Only its result has a new task's number."""
    match result:
        case {"task": {"id": str(number), "subject": str(subject)}}:
            yield Event(Kind.TODO, todos=((number, subject, ""),))
        case {"taskId": str(number), "statusChange": {"to": str(status)}}:
            yield Event(Kind.TODO, todos=((number, "", status),))


def _content(record: Record) -> Iterator[Event]:
    for block in list_at(record, "message", "content"):
        match block:
            case {"type": "text", "text": str(text)} if record["type"] == "assistant":
                yield Event(Kind.REPLY, text)
            case {"type": "tool_use"}:
                yield tool_call(text_at(block, "id"), text_at(block, "name"), field(block, "input"))
                yield from todo_list(field(block, "name") == "TodoWrite" and field(block, "input", "todos"))
            case {"type": "tool_result"}:
                yield Event(Kind.TOOL_RESULT, id=text_at(block, "tool_use_id"))
                yield from _task(record.get("toolUseResult") or record.get("tool_use_result"))


def _error(record: Record) -> CliError:
    """From its stream, in snake case, or its transcript, in camel case."""
    limit = record.get("quotaLimits") or field(record, "api_error_params", "rate_limit_info")
    return CliError(
        text_at(record, "result") or " ".join(text_at(part, "text") for part in list_at(record, "message", "content")),
        text_at(record, "api_error") or text_at(record, "apiError") or text_at(record, "error"),
        record.get("api_error_status") or record.get("apiErrorStatus") or record.get("error_status"),
        field(limit, "resetsAt") if field(limit, "status") == "rejected" else None,
    )


CLI = _Claude()
