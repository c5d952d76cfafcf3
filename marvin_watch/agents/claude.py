"""Claude Code."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import pairwise
from pathlib import Path

from marvin_watch.agents.dialect import HookDialect, HookEvent, Payload, transcript_name
from marvin_watch.agents.errors.cli_error import CliError
from marvin_watch.agents.events import (
    WORK,
    Event,
    Gauge,
    Kind,
    Step,
    Total,
    UsageEvent,
    answers,
    failed,
    images,
    shows_refusal,
    todo_list,
    tool_call,
    window,
)
from marvin_watch.agents.interface import (
    MAX_TURNS,
    OPEN_COMMANDS,
    AgentCli,
    Endpoint,
    Hold,
    Invocation,
    LaunchSpec,
    PastSession,
    addresses_of,
    user_home,
    with_value_apart,
)
from marvin_watch.agents.records import (
    Record,
    amount_at,
    count_at,
    field,
    first_text,
    list_at,
    merged,
    settings_in,
    strings_at,
    table_at,
    text_at,
    texts_in,
)
from marvin_watch.base.access import HUMAN_COMMANDS, Access
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.git_config import literal_pattern
from marvin_watch.base.usage import Spent

_FIRST_WITH_ACCOUNT_SWITCH = (2, 1, 341)
_BUDGET, _MAX_DOLLARS = "--max-budget-usd", 20
_COMPACTS_AT = 400_000  # However large the model's window. Its own gauge measures against this too.
_INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_TASK_TOOLS = ("TaskCreate", "TaskUpdate")
_MODEL_TOKENS = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens", "outputTokens")
_MODELS = ("ANTHROPIC_MODEL", "ANTHROPIC_*_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL")
_SETTINGS = "claude-settings.json"
_PROJECT_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
_AUTO_RESUME = "Your claude.ai usage limit has reset"
# How the prompts start that it gives itself: a notification, a command's output, another session's message.
_OWN_TAGS = "task-notification|system-reminder|(?:local-)?command-|bash-|[a-z-]+-message|channel"
_NOT_TYPED = rf"\s*(?:<(?:{_OWN_TAGS})|\[Request interrupted|{_AUTO_RESUME})"
# Its tags grow in number with each release. A human who begins with one seldom closes it.
_WRAPPED = r"(?s)\s*<([a-z]+(?:-[a-z]+)+)[ >].*</\1>"
_PLAN_TOOL = "ExitPlanMode"


class _Hooks(HookDialect):
    events = {**HookDialect.events, "PostToolUseFailure": HookEvent.AFTER_TOOL, "StopFailure": HookEvent.FAILURE}
    after_install = "Start Claude Code afresh to load them."
    project_variable = "CLAUDE_PROJECT_DIR"
    off_switch = "disableAllHooks"
    worktree_flags = ("-w", "--worktree")
    allows_at = HookEvent.BEFORE_TOOL
    question_tool = "AskUserQuestion"
    edit_tools = ("Edit", "MultiEdit", "Write", "NotebookEdit")
    call_fields = (*HookDialect.call_fields, "duration_ms", "error", "is_interrupt")

    def special_tools(self) -> tuple[str, ...]:
        return (*super().special_tools(), *_TASK_TOOLS, _PLAN_TOOL)

    def is_dismissal(self, row: Record) -> bool:
        interrupted = texts_in(field(row, "message", "content")).startswith("[Request interrupted by user")
        return row.get("type") == "user" and (interrupted or row.get("toolDenialKind") == "user-rejected")

    def flags(self, entries: Mapping[str, Record], argv: Sequence[str], folder: Path) -> list[str]:
        # As a plug-in, because of two --settings only the last counts.
        plug_in = folder / "claude-plugin"
        files = {
            ".claude-plugin/plugin.json": {"name": "marvin-watch"},
            "hooks/hooks.json": {"hooks": {event: [group] for event, group in entries.items()}},
        }
        for name, content in files.items():
            (plug_in / name).parent.mkdir(parents=True, exist_ok=True)
            (plug_in / name).write_text(json.dumps(content), encoding="utf-8")
        return [f"--plugin-dir={plug_in}"]

    def is_interactive(self, argv: Sequence[str], env: Mapping[str, str], *, piped: bool) -> bool:
        # An editor's extension drives it with the headless flags, and names itself here.
        if entry := env.get("CLAUDE_CODE_ENTRYPOINT"):
            return not entry.startswith(("sdk", "mcp")) and "action" not in entry
        return super().is_interactive(argv, env, piped=piped)

    def restarts(self, env: Mapping[str, str]) -> bool:
        return env.get("CLAUDE_CODE_SESSION_KIND") == "bg" or bool(env.get("CLAUDE_JOB_DIR"))

    def recognises(self, record: Record) -> bool:
        is_uuid = [len(part) for part in transcript_name(record).removesuffix(".jsonl").split("-")] == [8, 4, 4, 4, 12]
        return is_uuid and not record.keys() & {"timestamp", "turn_id"}

    def refine(self, payload: Payload, record: Record) -> Payload:
        size = min(count_at(record.get("context_window"), "context_window_size") or 0, _COMPACTS_AT)
        return payload._replace(
            output=text_at(record, "last_assistant_message") if payload.moment is HookEvent.FAILURE else payload.output,
            auto_resume=text_at(record, "prompt").startswith(_AUTO_RESUME),
            planning=record["permission_mode"] == "plan" if "permission_mode" in record else None,
            background=bool(list_at(record, "background_tasks") or list_at(record, "session_crons")),
            by_hand=payload.why in ("prompt_input_exit", "logout"),
            gauges=(Gauge("context", tuple(f"message.usage.{key}" for key in _INPUTS), size, unless="isSidechain"),),
        )

    def noted(self, record: Record, payload: Payload) -> Iterator[Event]:
        yield from super().noted(record, payload)
        if payload.name == "PostToolUse" and payload.tool in _TASK_TOOLS:
            yield from _task(record.get("tool_response"))
        if payload.name == "PostToolUse" and payload.tool == _PLAN_TOOL:
            yield from _decided(record.get("tool_response"))
        for cron in list_at(record, "session_crons"):
            yield Event(Kind.SCHEDULED, text_at(cron, "prompt"))

    def attached(self, record: Record) -> str:
        pasted = (each for each in list_at(record, "attachments") if field(each, "type") == "image")
        return images(text_at(each, "file_path") for each in pasted)

    def prompt(self, text: str) -> Iterator[Event]:
        return _typed(text)

    def fullness(self, text: str) -> float:
        return len(text.encode("utf-16-le", errors="replace")) / 2 / 9_500  # It cuts at 10,000 UTF-16 units.


class _Claude(AgentCli):
    name, title = "claude", "Claude Code"
    package, oldest = "@anthropic-ai/claude-code", (2, 1, 258)
    hooks = _Hooks()
    session_variables = (
        *("CLAUDECODE", "CLAUDE_PID", "CLAUDE_PROJECT_DIR", "CLAUDE_ENV_FILE", "AI_AGENT"),
        *("CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_SIMPLE"),
        *("CLAUDE_CODE_SESSION_*", "CLAUDE_CODE_CHILD_*", "CLAUDE_CODE_MESSAGING_*"),
    )
    id_variables, pid_variable = ("CLAUDE_CODE_SESSION_ID",), "CLAUDE_PID"
    home_variables = ("CLAUDE_CONFIG_DIR",)
    account_variables = (
        *("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        *("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
    )
    model_variable = "ANTHROPIC_MODEL"
    sign_in_signs = (
        (".credentials.json", "accessToken"),
        *((file, sign) for file in (".claude.json", "../.claude.json") for sign in ("oauthAccount", "primaryApiKey")),
        *(("settings.json", sign) for sign in ("apiKeyHelper", "ANTHROPIC_A", "CLAUDE_CODE_USE_")),
    )
    project_settings = (*_PROJECT_SETTINGS, ".mcp.json")
    transcripts = "projects/*/{id}.jsonl"
    reports = ("dollars", "tokens", "allowance")
    own_cap = _MAX_DOLLARS
    api_keys = ("CLAUDE_API_KEY",)
    endpoints = (
        Endpoint(
            addresses_of("ANTHROPIC"),
            ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
            ("ANTHROPIC_CUSTOM_HEADERS", *_MODELS),
        ),
        Endpoint(("CLAUDE_CODE_USE_BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL"), ("AWS_BEARER_TOKEN_BEDROCK",), _MODELS),
        Endpoint(
            ("CLAUDE_CODE_USE_FOUNDRY", "ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE"),
            ("ANTHROPIC_FOUNDRY_API_KEY",),
            _MODELS,
        ),
    )
    plain_variables = (
        *("CLAUDE_CODE_USE_VERTEX", "ANTHROPIC_VERTEX_PROJECT_ID", "ANTHROPIC_VERTEX_BASE_URL"),
        *("CLAUDE_CODE_SKIP_*_AUTH", *_MODELS),
    )

    def command(self, launch: LaunchSpec) -> Invocation:
        argv, env = ["claude", "-p"], {}
        closed = ["take *--force*"]
        if launch.access is Access.ORCHESTRATE:
            argv += ["--permission-mode", "dontAsk", "--allowedTools", *(f"Bash({each} *)" for each in OPEN_COMMANDS)]
        elif launch.access is Access.WORK:
            closed += ["-C*", *(f"{name} *" for name in HUMAN_COMMANDS)]
            env = _write_work_settings(launch, self._users_settings(launch))
            argv += ["--permission-mode", "acceptEdits", "--allowedTools", "Bash"]
            argv += ["--settings", str(launch.folder / _SETTINGS)]
        if launch.access is Access.FULL:
            argv += ["--dangerously-skip-permissions"]
        else:
            argv += ["--disallowedTools", *(f"Bash(marvin-watch {words})" for words in closed)]
        argv += ["--max-turns", str(MAX_TURNS), _BUDGET, str(_MAX_DOLLARS)]
        return Invocation([*argv, "--output-format", "stream-json", "--verbose"], env)

    def with_args(self, launch: LaunchSpec, argv: Sequence[str], args: Sequence[str]) -> list[str]:
        """Only the last --settings counts, so the user's is laid over ours."""
        if "--settings" not in argv:
            return [*argv, *args]
        file, others, words = launch.folder / _SETTINGS, [], iter(args)
        for word in words:
            flag, _, value = word.partition("=")
            if flag == "--settings":
                users = _read_settings(value or next(words, ""), launch.cwd)
                file.write_text(json.dumps(merged(json.loads(file.read_bytes()), users)), encoding="utf-8")
            else:
                others.append(word)
        return [*argv, *others]

    def hold(self, access: Access, env: Mapping[str, str]) -> Hold:
        is_root = hasattr(os, "getuid") and os.getuid() == 0
        if access is Access.FULL and is_root and env.get("IS_SANDBOX") != "1":
            raise MarvinError(
                "Claude Code refuses full access to root.", 'Watch as another user, or set access = "work".'
            )
        if access is not Access.WORK:
            return Hold()
        from marvin_watch.agents import claude_sandbox  # Hooks load this file, and cannot afford that one.

        obstacle = claude_sandbox.obstacle(env)
        return Hold(obstacle is None, obstacle)

    def hides(self, launch: LaunchSpec, path: Path) -> bool:
        from marvin_watch.agents import claude_sandbox

        return claude_sandbox.hides(launch, self._users_settings(launch), path)

    def closed_servers(self, launch: LaunchSpec) -> dict[str, str]:
        state = settings_in(Path(launch.env.get("CLAUDE_CONFIG_DIR") or user_home(launch.env), ".claude.json"))
        places = (state, table_at(state, "projects", str(launch.cwd)), settings_in(launch.cwd / ".mcp.json"))
        rules = table_at(self._users_settings(launch), "permissions")
        ruled = " ".join([*launch.args, *strings_at(rules, "allow"), *strings_at(rules, "deny")])
        tools = {
            name: "mcp__" + re.sub(r"[^\w-]", "_", name) for each in places for name in table_at(each, "mcpServers")
        }
        return {
            name: f'Add "--allowedTools", "{tool}" to its `args`.'
            for name, tool in tools.items()
            if not re.search(rf"{tool}(?:__|(?![\w-]))", ruled)
        }

    def _users_settings(self, launch: LaunchSpec) -> Record:
        files = [self.config_folder(launch.env) / "settings.json", *(launch.cwd / name for name in _PROJECT_SETTINGS)]
        words = pairwise(with_value_apart(launch.args, "--settings"))
        given = [_read_settings(value, launch.cwd) for flag, value in words if flag == "--settings"]
        settings: Record = reduce(merged, [*map(settings_in, files), *given])
        return settings

    def tidy(self, cwd: Path, env: Mapping[str, str]) -> bool:
        from marvin_watch.agents import claude_sandbox

        return claude_sandbox.remove_placeholders(cwd)

    def reopen(self, session: str) -> list[str] | None:
        return ["claude", "--resume", session]

    def fork(self, argv: Sequence[str], past: PastSession) -> list[str] | None:
        if not (file := self.transcript_of(past)):
            return None
        fork = [*argv, "--resume", str(file), "--fork-session"]  # By its path, which serves from any folder.
        env, version = past.homes[0], self.version_at(shutil.which(argv[0]))
        is_another_account = not file.is_relative_to(self.config_folder(env)) or env.get("CLAUDE_CODE_OAUTH_TOKEN")
        if is_another_account and not (version and version < _FIRST_WITH_ACCOUNT_SWITCH):
            fork.append("--allow-account-switch")
        return fork

    def room_for_a_command(self, env: Mapping[str, str], milliseconds: int) -> dict[str, str]:
        limit = env.get("BASH_MAX_TIMEOUT_MS", "")
        return {"BASH_MAX_TIMEOUT_MS": str(max(milliseconds, int(limit) if limit.isdecimal() else 600_000))}

    def is_billed_by_key(self, env: Mapping[str, str]) -> bool:
        """A key can also come from its settings, or from a sign-in to the Console."""
        folder = self.config_folder(env)
        saved: Record = {}
        for file in (folder / "settings.json", folder / ".claude.json", folder.with_name(".claude.json")):
            saved |= settings_in(file)
        env = {**env, **table_at(saved, "env")}
        in_a_cloud = any(env.get(f"CLAUDE_CODE_USE_{cloud}") for cloud in ("BEDROCK", "VERTEX", "FOUNDRY"))
        has_key = bool(saved.get("apiKeyHelper") or saved.get("primaryApiKey"))
        return in_a_cloud or has_key or super().is_billed_by_key(env)

    def capped(self, argv: Sequence[str], dollars: float | None) -> tuple[list[str], float | None]:
        """Only the last such flag counts. A fork's count starts at zero, though its total does not."""
        words = with_value_apart(argv, _BUDGET)
        if at := max((at for at, word in enumerate(words[:-1], 1) if word == _BUDGET), default=None):
            with suppress(ValueError):  # It has better words for that.
                if dollars is not None and dollars < float(words[at]):
                    words[at] = f"{dollars:f}".rstrip("0").rstrip(".")
                return words, amount_at(float(words[at]))
        return list(argv), None

    def usage_events(self, record: Record) -> Iterator[UsageEvent]:
        match record:
            case {"type": "assistant", "message": {"usage": dict(usage)}} if count_at(usage, *_INPUTS):
                spent = Spent(tokens=count_at(usage, *_INPUTS, "output_tokens"))
                yield Step(text_at(record, "message", "id"), spent)
            case {"type": "result", "total_cost_usd": cost} | {"type": "cost-state", "totalCostUSD": cost}:
                spent = Spent(amount_at(cost), _total_tokens(record))
                yield Total(spent, text_at(record, "session_id"), record.get("is_error") is True)
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                windows = limit.get("unifiedWindows")
                if not isinstance(windows, dict):
                    windows = {text_at(limit, "rateLimitType"): limit}
                for name, each in windows.items():
                    share = amount_at(each, "utilization")
                    yield from window(name, share and 100 * share, field(each, "resetsAt"))

    def output_events(self, record: Record) -> Iterator[Event]:
        match record:
            case {"parent_tool_use_id": str()}:  # A subagent's words and trouble are its own, but its work counts.
                if record.get("type") in ("assistant", "user"):
                    yield Event(Kind.TOOL_RESULT)
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", **limit}}:
                if not limit.get("isUsingOverage"):
                    words = f"{text_at(limit, 'rateLimitType').replace('_', ' ') or 'usage'} limit reached"
                    yield failed(CliError(words, "usage_limit_reached", resets_at=limit.get("resetsAt")))
            case {"type": "result", "is_error": True} | {"is_api_error_message": True} | {"subtype": "api_retry"}:
                yield failed(_error(record))
            case {"subtype": "init", "session_id": str(session)}:
                yield Event(Kind.SESSION, id=session)
            case {"subtype": "permission_denied"}:
                yield Event(Kind.DENIAL, text_at(record, "tool_name"), text_at(record, "tool_use_id"))
            case {"type": "assistant" | "user"}:
                yield from [*_refusals(record), *_content(record)] or [WORK]
            case {"type": "result"} if "error" not in record:
                yield WORK

    def transcript_events(self, record: Record) -> Iterator[Event]:
        match record:
            case {"isSidechain": True}:  # A subagent.
                pass
            case {"subtype": "scheduled_task_fire", "prompt": str(text)}:
                yield Event(Kind.SCHEDULED, text)
            case {"type": "user", "turnOrigin": "scheduled"} if "toolUseResult" not in record:
                yield Event(Kind.SCHEDULED, texts_in(field(record, "message", "content")))
            case {"isMeta": True, "turnCompanion": True} if "sourceToolUseID" not in record:
                yield Event(Kind.ATTACHMENT, _without_output(record))
            case {"isMeta": True}:  # A note of the CLI's own.
                pass
            case {"subtype": "local_command", "commandRun": {"command": "goal", "args": "clear"}}:
                yield Event(Kind.GOAL, "/goal clear")
            case {"isApiErrorMessage": True}:
                yield failed(_error(record))
            case {"isCompactSummary": True}:
                yield Event(Kind.SUMMARY, texts_in(field(record, "message", "content")))
            # The first is all that is left of words typed in mid-turn, if it is killed before it takes them up.
            case {"operation": "enqueue", "content": str(text)}:
                yield from _typed(text)
            case {"attachment": {"type": "queued_command", "origin": {"kind": "human"}, "prompt": prompt}}:
                yield from _typed(texts_in(prompt), by_hand=True)
            case {"type": "assistant" | "user"}:
                content = text_at(record, "message", "content")
                if not content.startswith(("<command-name>", "<local-command-")):
                    yield from (*_content(record), *_decisions(record), *_prompt(record), WORK)
                # A person types /usage or /exit at a limit, and those reach no model. These two do.
                elif re.match(r"/(?:goal|plan) ", command := _command(content)):
                    yield from _typed(command)


def _total_tokens(record: Record) -> int | None:
    """`usage` is of the last turn alone, and leaves subagents out."""
    if isinstance(models := record.get("modelUsage"), dict) and models:
        return sum(count_at(each, *_MODEL_TOKENS) or 0 for each in models.values())
    return count_at(record.get("usage"), *_INPUTS, "output_tokens")


def _prompt(record: Record) -> Iterator[Event]:
    origin, text = text_at(record, "origin", "kind"), texts_in(field(record, "message", "content"))
    is_human = origin in ("", "human") and record.get("promptSource") != "system"
    if record["type"] == "user" and is_human and "toolUseResult" not in record:
        yield from _typed(_command(text) if text.startswith("<command-message>") else text, by_hand=bool(origin))


def _typed(text: str, *, by_hand: bool = False) -> Iterator[Event]:
    """`by_hand`: its record says that the human sent it."""
    if text and not re.match(_NOT_TYPED, text) and (by_hand or not re.match(_WRAPPED, text)):
        yield Event(Kind.PROMPT, re.sub(r"</?pasted_content[^>]{0,100}>", "", text))


def _command(text: str) -> str:
    """A slash command, as it was typed."""
    parts = (text.partition(f"<command-{part}>")[2].partition(f"</command-{part}>")[0] for part in ("name", "args"))
    return " ".join(parts).strip()


def _without_output(record: Record) -> str:
    """A slash command's text, without what the shell commands in it printed."""
    texts = [text_at(part, "text") for part in list_at(record, "message", "content")]
    for span in reversed(list_at(record, "commandAuthors")):
        match span:
            case {"author": "other", "block": int(block), "from": int(start), "to": int(end)} if (
                0 <= block < len(texts)
            ):
                units = texts[block].encode("utf-16-le", errors="replace")
                kept = (units[: 2 * start], units[2 * end :])
                texts[block] = "[output left out]".join(part.decode("utf-16-le", errors="replace") for part in kept)
    return "\n".join(texts) or text_at(record, "message", "content")


def _decisions(record: Record) -> Iterator[Event]:
    """The plans that a row puts to the human, and what the human made of a call."""
    for block in list_at(record, "message", "content"):
        if field(block, "name") == _PLAN_TOOL:
            yield Event(Kind.PROPOSAL, text_at(block, "input", "plan"))
        elif field(block, "type") == "tool_result":
            if record.get("toolDenialKind") == "user-rejected" or "userFeedback" in record:
                yield Event(Kind.REFUSAL, text_at(record, "userFeedback"), text_at(block, "tool_use_id"))
            elif not any(key.lower().startswith("mcp") for key in record):  # A server could shape its result so.
                yield from _decided(record.get("toolUseResult"))


def _decided(result: object) -> Iterator[Event]:
    match result:
        case {"questions": list(questions), "answers": dict(given)}:
            yield from answers(questions, given)
        case {"plan": str(plan), "isAgent": False}:
            yield Event(Kind.APPROVAL, plan)


def _task(result: object) -> Iterator[Event]:
    """What TaskCreate or TaskUpdate did. Only its result has a new task's number."""
    match result:
        case {"task": {"id": str(number), "subject": str(subject)}}:
            yield Event(Kind.TODO, todos=((number, subject, ""),))
        case {"taskId": str(number), "statusChange": {"to": str(status)}}:
            yield Event(Kind.TODO, todos=((number, "", status),))


def _write_work_settings(launch: LaunchSpec, users: Record) -> dict[str, str]:
    """Returns the variables that go with them."""
    from marvin_watch.agents import claude_sandbox

    paths = (literal_pattern(path.as_posix()) + ("/**" if path.is_dir() else "") for path in launch.guarded)
    settings: Record = {"permissions": {"deny": [f"Edit(/{path})" for path in paths]}}
    if launch.sandbox:
        settings["sandbox"] = claude_sandbox.settings(launch, users)
    (launch.folder / _SETTINGS).write_text(json.dumps(settings), encoding="utf-8")
    return claude_sandbox.hide_placeholders(launch) if launch.sandbox else {}


def _read_settings(value: str, cwd: Path) -> Record:
    try:
        settings = json.loads(value if value.lstrip().startswith("{") else (cwd / value).read_bytes())
    except (OSError, ValueError) as error:
        raise MarvinError(f"The --settings in `args` cannot be read ({describe(error)}).", "Correct it.") from None
    if not isinstance(settings, dict):
        raise MarvinError("The --settings in `args` is not a JSON object.", "Correct it.")
    return settings


def _refusals(record: Record) -> Iterator[Event]:
    """Those for which it prints no `permission_denied`."""
    for block in list_at(record, "message", "content"):
        output, failed_there = texts_in(field(block, "content")), field(block, "is_error") is True
        by_rule = failed_there and re.match(r"<tool_use_error>.{0,200}denied by your permission settings", output)
        if by_rule or shows_refusal(output, failed_in_sandbox=failed_there and output.startswith("Exit code")):
            yield Event(Kind.DENIAL, "a tool call", text_at(block, "tool_use_id"))


def _content(record: Record) -> Iterator[Event]:
    for block in list_at(record, "message", "content"):
        match block:
            case {"type": "text", "text": str(text)} if record["type"] == "assistant":
                yield Event(Kind.REPLY, text)
            case {"type": "tool_use"}:
                yield tool_call(text_at(block, "id"), text_at(block, "name"), field(block, "input"))
                yield from todo_list(field(block, "name") == "TodoWrite" and field(block, "input", "todos"))
            case {"type": "tool_result"}:
                has_failed = field(block, "is_error") is True
                yield Event(Kind.TOOL_RESULT, id=text_at(block, "tool_use_id"), has_failed=has_failed)
                yield from _task(record.get("toolUseResult") or record.get("tool_use_result"))


def _error(record: Record) -> CliError:
    """From its stream, in snake case, or its transcript, in camel case."""
    limit = record.get("quotaLimits") or field(record, "api_error_params", "rate_limit_info")
    texts = [text_at(part, "text") for part in list_at(record, "message", "content")]
    return CliError(
        text_at(record, "result") or " ".join(map(str, list_at(record, "errors") or texts)),
        first_text(record, "api_error", "apiError", "error"),
        record.get("api_error_status") or record.get("apiErrorStatus") or record.get("error_status"),
        field(limit, "resetsAt") if field(limit, "status") == "rejected" else None,
    )


CLI = _Claude()
