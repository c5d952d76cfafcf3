"""Gemini CLI."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from marvin_watch.agents.dialect import HookDialect, HookEvent, Payload, Reply, permission_for, transcript_name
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
    shows_refusal,
    todo_list,
    tool_call,
)
from marvin_watch.agents.interface import (
    OPEN_COMMANDS,
    AgentCli,
    Endpoint,
    Followed,
    Invocation,
    LaunchSpec,
    PastSession,
    tail_of,
    user_home,
)
from marvin_watch.agents.records import (
    Record,
    count_at,
    field,
    first_text,
    list_at,
    merged,
    record_in,
    settings_in,
    strings_at,
    table_at,
    text_at,
    texts_in,
)
from marvin_watch.base.access import HUMAN_COMMANDS, Access
from marvin_watch.base.usage import Spent

_GAUGES = (Gauge("context", ("tokens.total",), 2**20),)  # The size of all its models. It does not say so itself.
_REFUSALS = ("policy_violation", "tool_not_registered")
_PROJECT_SETTINGS = ".gemini/settings.json"
_MODES = {Access.ORCHESTRATE: [], Access.WORK: ["--approval-mode=auto_edit"], Access.FULL: ["--approval-mode=yolo"]}
_SESSION_FLAGS = ("--session-id", "--resume", "-r", "--session-file")
# What it adds to a prompt: a hook's words, and the files that the prompt names with @.
_ADDED = r"(?s)<hook_context>.*?(?:</hook_context>|\Z)|--- Content from referenced files ---.*"
_PLAN_FILE = r"[/\\]\.gemini[/\\](?:.*[/\\])?plans[/\\]"
_NOT_TYPED = ("<session_context>", "I ran the following shell command:", "System: ", "Please continue.", "[System")
_PLAN_TOOLS = ("enter_plan_mode", "exit_plan_mode")


class _Hooks(HookDialect):
    events = {
        "SessionStart": HookEvent.START,
        "BeforeAgent": HookEvent.PROMPT,
        "BeforeTool": HookEvent.BEFORE_TOOL,
        "AfterTool": HookEvent.AFTER_TOOL,
        "Notification": HookEvent.ASK,
        "AfterAgent": HookEvent.STOP,
        "PreCompress": HookEvent.COMPRESS,
        "SessionEnd": HookEvent.END,
    }
    after_install = "Start Gemini CLI afresh. It loads a project's hooks only once you have trusted the folder."
    awaits_end = False
    silent_at_limit = True
    project_variable = "GEMINI_PROJECT_DIR"
    headless_words = ("-p", "--prompt")
    reply_key = "prompt_response"
    question_tool = "ask_user"
    edit_tools = ("write_file", "replace")
    call_fields = (*HookDialect.call_fields, "timestamp")

    def special_tools(self) -> tuple[str, ...]:
        return (*super().special_tools(), *_PLAN_TOOLS)

    def asks(self, record: Record, payload: Payload) -> str:
        if payload.moment is not HookEvent.ASK:
            return super().asks(record, payload)
        details = record.get("details")
        if record.get("notification_type") != "ToolPermission" or field(details, "type") == self.question_tool:
            return ""  # Only the tool call before it has the question.
        return permission_for(text_at(details, "type"), first_text(details, "command", "filePath", "toolName", "title"))

    def is_dismissal(self, row: Record) -> bool:
        return row.get("type") == "info" and row.get("content") == "Request cancelled."

    def entry(self, event: str, command: str) -> Record:
        # "auto" fires before every call to the model.
        return ({"matcher": "manual"} if event == "PreCompress" else {}) | super().entry(event, command)

    def timeout(self, event: str) -> int:
        return super().timeout(event) * 1000

    def is_interactive(self, argv: Sequence[str], env: Mapping[str, str], *, piped: bool) -> bool:
        if {"-i", "--prompt-interactive"} & set(argv):
            return True
        return not piped and super().is_interactive(argv, env, piped=piped)

    def begins_planning(self, argv: Sequence[str]) -> bool:
        return "--approval-mode=plan" in argv or ("--approval-mode", "plan") in pairwise(argv)

    def recognises(self, record: Record) -> bool:
        own_event = text_at(record, "hook_event_name") in self.events.keys() - {*HookDialect.events, "Notification"}
        return own_event or ("timestamp" in record and transcript_name(record)[:8] in ("session-", ""))

    def refine(self, payload: Payload, record: Record) -> Payload:
        command = payload.command or text_at(record, "details", "command")
        if payload.moment is HookEvent.AFTER_TOOL and payload.tool in _PLAN_TOOLS:
            payload = payload._replace(planning=payload.tool == _PLAN_TOOLS[0] or "approved" not in payload.output)
        elif payload.moment is HookEvent.AFTER_TOOL and payload.tool == "run_shell_command":  # Plan mode has none.
            payload = payload._replace(planning=False)
        return payload._replace(command=command, unheard=payload.why in ("clear", "manual"), gauges=_GAUGES)

    def prompt(self, text: str) -> Iterator[Event]:
        return _typed(text)

    def render(self, payload: Payload, reply: Reply) -> Record | None:
        return {"decision": "deny", "reason": reply.refuse} if reply.refuse else super().render(payload, reply)


class _Gemini(AgentCli):
    name, title = "gemini", "Gemini CLI"
    package, oldest = "@google/gemini-cli", (0, 72, 0)
    hooks = _Hooks()
    session_variables = (
        *("GEMINI_CLI", "GEMINI_SESSION_ID", "GEMINI_CLI_TRUST_WORKSPACE"),
        *("GEMINI_PROJECT_DIR", "GEMINI_CWD"),
    )
    borrowed_variables = ("GIT_CONFIG_*",)
    id_variables = ("GEMINI_SESSION_ID",)
    home_variables = ("GEMINI_CLI_HOME",)
    account_variables = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_CLOUD_PROJECT")
    model_variable = "GEMINI_MODEL"
    sign_in_signs = (("oauth_creds.json", ""), ("settings.json", "oauth-personal"), (".env", "API_KEY"))
    project_settings = (_PROJECT_SETTINGS, ".gemini/policies")
    transcripts = "tmp/*/chats/session-*-{id:.8}.jsonl"
    reports = ("tokens",)
    api_keys = ("GEMINI_API_KEY",)
    endpoints = (
        Endpoint(
            ("GOOGLE_GEMINI_BASE_URL",),
            (*api_keys, "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
            ("GEMINI_CLI_CUSTOM_HEADERS",),
        ),
        Endpoint(("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_VERTEX_BASE_URL"), ("GOOGLE_API_KEY",)),
    )
    plain_variables = ("GOOGLE_GENAI_USE_GCA", "GEMINI_MODEL")

    def config_folder(self, env: Mapping[str, str]) -> Path:
        return Path(env.get("GEMINI_CLI_HOME") or user_home(env), ".gemini")

    def command(self, launch: LaunchSpec) -> Invocation:
        import tomlkit  # Hooks load this file, and cannot afford that package.

        argv = ["gemini", "--skip-trust", "--output-format", "stream-json"]
        rules = [*_limits(settings_in(launch.cwd / _PROJECT_SETTINGS)), *_rules(launch)]
        if rules:
            policy = launch.folder / "gemini-policy.toml"
            policy.write_text(tomlkit.dumps({"rule": rules}), encoding="utf-8")
            # The flag replaces the user's policies, unless we name them too. Of equal rules, the first counts.
            argv += [f"--policy={_without_comma(path, launch)}" for path in (*self._policies(launch), policy)]
        return Invocation([*argv, *_MODES[launch.access]], {})

    def _policies(self, launch: LaunchSpec) -> list[Path]:
        """The user's. A project's are named only if Gemini CLI trusts it, as they may also allow."""
        folder = self.config_folder(launch.env)
        named = strings_at(settings_in(folder / "settings.json"), "policyPaths")
        trust = settings_in(folder / "trustedFolders.json")
        levels = {Path(path).parent if how == "TRUST_PARENT" else Path(path): how for path, how in trust.items()}
        nearest = next((levels[each] for each in (launch.cwd, *launch.cwd.parents) if each in levels), "")
        if nearest in ("TRUST_FOLDER", "TRUST_PARENT"):
            named += strings_at(settings_in(launch.cwd / _PROJECT_SETTINGS), "policyPaths")
        paths = [user_home(launch.env) / name[2:] if name.startswith("~/") else launch.cwd / name for name in named]
        return paths or [folder / "policies"]

    def closed_servers(self, launch: LaunchSpec) -> dict[str, str]:
        files = (self.config_folder(launch.env) / "settings.json", launch.cwd / _PROJECT_SETTINGS)
        settings = merged(*map(settings_in, files))
        ruled = (*strings_at(settings, "mcp", "allowed"), *strings_at(settings, "mcp", "excluded"))
        return {
            name: f'Set "trust": true for it under mcpServers in {self.title}\'s settings.json.'
            for name, server in table_at(settings, "mcpServers").items()
            if not field(server, "trust") and name not in ruled
        }

    def reopen(self, session: str) -> list[str] | None:
        return ["gemini", "--resume", session]

    def with_handoff(self, command: Sequence[str], handoff: str) -> list[str]:
        return [*command, f"--prompt-interactive={handoff}"]

    def fork(self, argv: Sequence[str], past: PastSession) -> list[str] | None:
        file = self.transcript_of(past)
        return [*argv, f"--session-file={file}"] if file else None

    def follow(self, command: Sequence[str], env: Mapping[str, str]) -> Followed | None:
        import glob
        import uuid

        words = [part for word in command[1:] for part in (word.split("=", 1) if word[:1] == "-" else [word])]
        named = [value for flag, value in pairwise([*words, ""]) if flag in _SESSION_FLAGS]
        session = named[0] if named else str(uuid.uuid4())
        if not re.fullmatch(r"\w[\w-]{7,}", session):
            return None  # "latest", a number or a file: which session is not ours to guess.
        argv = list(command) if named else [command[0], f"--session-id={session}", *command[1:]]
        chats = Path(glob.escape(str(self.config_folder(env))), "tmp", "*", "chats")
        return Followed(argv, {}, session, str(chats / f"session-*-{session[:8]}.jsonl"))

    def usage_events(self, record: Record) -> Iterator[UsageEvent]:
        match record:
            case {"type": "result", "stats": dict(stats)}:
                yield Total(Spent(tokens=count_at(stats, "total_tokens")), failed=record.get("status") == "error")
            case {"type": "gemini", "id": str(id), "tokens": dict(counts)} if tokens := count_at(counts, "total"):
                yield Step(id, Spent(tokens=tokens))

    def output_events(self, record: Record) -> Iterator[Event]:
        match record:
            case {"type": "init", "session_id": str(session)}:
                yield Event(Kind.SESSION, id=session)
            case {"error": dict(error)} if record.get("type", "result") == "result":
                yield failed(CliError(text_at(error, "message"), status=error.get("code")))
            case {"type": "error", "message": str(message)} if record.get("severity") != "warning":
                yield failed(CliError(message))
            case {"type": "message", "role": "assistant", "content": str(text)}:
                yield Event(Kind.REPLY, text, partial=record.get("delta") is True)
            case {"type": "tool_use", "tool_id": str(call)}:
                yield tool_call(call, text_at(record, "tool_name"), record.get("parameters"))
            case {"type": "tool_result"}:
                refused = (
                    text_at(record, "error", "type") in _REFUSALS
                    or text_at(record, "error", "message").startswith("Path not in workspace")
                    or shows_refusal(text_at(record, "output"))
                )
                kind = Kind.DENIAL if refused else Kind.TOOL_RESULT
                # Its output has a command's exit code only if the command printed nothing.
                exited = text_at(record, "output").startswith(("Command exited with code", "Command terminated by"))
                yield Event(kind, id=text_at(record, "tool_id"), has_failed=exited or record.get("status") == "error")
            case {"type": "message" | "result"}:
                yield WORK

    def transcript_events(self, record: Record) -> Iterator[Event]:
        """A prompt that it rewinds counts all the same: it does that to the one that met a limit."""
        match record:
            case {"id": str(), "type": "user", "content": content}:
                if (text := texts_in(content).lstrip()).startswith("<state_snapshot>"):
                    yield Event(Kind.SUMMARY, text)
                elif not any(field(part, "functionResponse") for part in list_at(content)):
                    # A hook is given the text of a slash command, and an image's short name. This has what was typed.
                    shown = texts_in(record.get("displayContent")).strip()
                    for event in _typed(text):
                        yield event._replace(attached=f"Typed as: {shown}" if shown not in event.text else "")
            case {"id": str(), "type": "gemini", "content": content}:
                if not (text := texts_in(content)).startswith("Got it. Thanks for the additional context"):
                    yield Event(Kind.REPLY, text)
                for call in list_at(record, "toolCalls"):
                    yield from todo_list(field(call, "name") == "write_todos" and field(call, "args", "todos"))
                    yield from _decided(call)
            # Only in a terminal, and only once it has no other model to try.
            case {"id": str(), "type": "error", "content": str(text)} if text.startswith("[API Error: "):
                yield failed(CliError(text))


def _typed(text: str) -> Iterator[Event]:
    if (said := re.sub(_ADDED, "", text).strip()) and not said.startswith(_NOT_TYPED):
        yield Event(Kind.PROMPT, said)


def _decided(call: object) -> Iterator[Event]:
    """What the human made of a call. A plan is a file, of which the approval gives only the path."""
    tool, shown = text_at(call, "name"), text_at(call, "resultDisplay")
    result = next((field(each, "functionResponse", "response") for each in list_at(call, "result")), None)
    if re.search(_PLAN_FILE, text_at(call, "resultDisplay", "filePath")):
        yield Event(Kind.PROPOSAL, text_at(call, "resultDisplay", "newContent"))
    elif tool == "ask_user":
        yield from answers(field(call, "args", "questions"), field(record_in(text_at(result, "output")), "answers"))
    elif tool == "exit_plan_mode" and shown.startswith("Plan approved"):
        yield Event(Kind.APPROVAL, attached=shown)
    elif tool == "exit_plan_mode" and shown.startswith("Feedback: "):
        yield Event(Kind.REFUSAL, shown.removeprefix("Feedback: "), question=tool)
    elif field(call, "status") == "cancelled" and "User denied" in text_at(result, "error"):
        yield Event(Kind.REFUSAL, question=tool_call("", tool, field(call, "args")).text)


def _without_comma(path: Path, launch: LaunchSpec) -> Path:
    """`--policy` splits its value at commas."""
    short = path.relative_to(launch.cwd) if path.is_relative_to(launch.cwd) else path
    if "," not in str(short) or not path.exists():
        return short
    import shutil
    from tempfile import mkdtemp

    copy = Path(mkdtemp(prefix="marvin-watch-"), path.name.replace(",", "-"))
    return Path(shutil.copytree(path, copy) if path.is_dir() else shutil.copy(path, copy))


def _limits(settings: Record) -> Iterator[Record]:
    """What a project's settings deny. It reads them only in a folder that it trusts, which a worktree may not be."""
    deny = {"decision": "deny", "priority": 99}
    for entry in (*strings_at(settings, "tools", "exclude"), *strings_at(settings, "tools", "confirmationRequired")):
        tool, _, command = entry.removesuffix(")").partition("(")
        if tool in ("run_shell_command", "ShellTool"):
            yield {"toolName": "run_shell_command", **({"commandPrefix": command} if command else {}), **deny}
        else:
            yield {"toolName": tool, **deny}
    for server in strings_at(settings, "mcp", "excluded"):
        yield {"toolName": "*", "mcpName": server, **deny, "priority": 900}


def _rules(launch: LaunchSpec) -> Iterator[Record]:
    if launch.access is Access.FULL:
        return
    shell, works = {"toolName": "run_shell_command"}, launch.access is Access.WORK
    allow = {"decision": "allow", "allowRedirection": works, "allowCommandSubstitution": works}
    # It must be able to keep the brief. All else that we allow is below any rule of the user's.
    for ours, priority in ((True, 100), (False, 0)):
        commands = [each for each in OPEN_COMMANDS if each.startswith("marvin-watch") == ours]
        yield shell | allow | {"commandPrefix": commands, "priority": priority}
    yield shell | {"commandRegex": r"marvin-watch take .*--force.*", "decision": "deny", "priority": 101}
    if works:
        yield shell | allow | {"priority": 0}
        closed = [f"marvin-watch {name}" for name in ("-C", *HUMAN_COMMANDS)]
        yield shell | {"commandPrefix": closed, "decision": "deny", "priority": 1}
        # A rule for each, since it skips a pattern that is long or has a repeat inside a group.
        for spelling in dict.fromkeys(_guarded(launch)):
            guarded = rf'\x00"file_path":"{spelling}[/"]'
            yield {"toolName": ["write_file", "replace"], "argsPattern": guarded, "decision": "deny", "priority": 999}


def _guarded(launch: LaunchSpec) -> Iterator[str]:
    cwd = launch.cwd.resolve()
    for path in launch.guarded:
        tail = tail_of(path)
        yield f'[^"]*{re.escape(tail)}'
        if path.is_relative_to(cwd) and not (short := path.relative_to(cwd).as_posix()).endswith(tail):
            yield f"[./]*{re.escape(short)}"


CLI = _Gemini()
