"""opencode. It has plug-ins in place of hooks."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from marvin_watch.agents.dialect import HookDialect, HookEvent, Payload
from marvin_watch.agents.errors.cli_error import CliError
from marvin_watch.agents.events import (
    Event,
    Kind,
    Step,
    UsageEvent,
    failed,
    images,
    shows_refusal,
    todo_list,
    tool_call,
)
from marvin_watch.agents.interface import (
    MAX_TURNS,
    OPEN_COMMANDS,
    AgentCli,
    Followed,
    Invocation,
    LaunchSpec,
    PastSession,
    tail_of,
    user_home,
)
from marvin_watch.agents.records import Record, amount_at, count_at, field, list_at, record_in, strings_at, text_at
from marvin_watch.base.access import Access
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.usage import Spent

_SECONDS_TO_COPY = 60
_REFUSALS = ("The user rejected permission", "The user has specified a rule", "Model tried to call unavailable tool")
# Before it loads any plug-in it tries to fetch a package, which offline would take minutes. The plug-ins unset these.
_QUICK_FETCH = {"Npm_Config_Fetch_Retries": "0", "Npm_Config_Fetch_Timeout": "5000"}


class _PluginHooks(HookDialect):
    events = {
        **HookDialect.events,
        "StopFailure": HookEvent.FAILURE,
        "Interrupt": HookEvent.INTERRUPT,
        "Listen": HookEvent.LISTEN,
        "Answered": HookEvent.ANSWER,
    }
    allows_at = HookEvent.BEFORE_TOOL  # It asks nothing unless the user has told it to.
    headless_words = ("run", "serve")
    question_tool = "question"
    edit_tools = ("edit", "multiedit", "write", "patch", "apply_patch")

    def asks(self, record: Record, payload: Payload) -> str:
        return super().asks(record, payload) if payload.moment is HookEvent.ASK else ""

    def noted(self, record: Record, payload: Payload) -> Iterator[Event]:
        yield from super().noted(record, payload)
        if refusal := text_at(record, "refusal"):
            call = tool_call("", text_at(record, "refused_tool"), record.get("refused_input"))
            yield Event(Kind.REFUSAL, refusal.partition("following feedback: ")[2], question=call.text)

    def attached(self, record: Record) -> str:
        return "\n".join(filter(None, (text_at(record, "template"), images(strings_at(record, "images")))))

    def refine(self, payload: Payload, record: Record) -> Payload:
        """It reports every answer, under the id of the request."""
        request = text_at(record, "request")
        if agent := text_at(record, "agent"):
            payload = payload._replace(planning=agent == "plan")
        return payload._replace(tool=request, command="", files=()) if request else payload


class _Opencode(AgentCli):
    name = title = "opencode"
    package, oldest = "opencode-ai", (1, 19, 5)
    too_new = (2,)  # Its `run` has no --dir, and it takes no plug-in of version 1.
    plugin_hooks = _PluginHooks()
    session_variables = ("OPENCODE", "OPENCODE_PID")
    borrowed_variables = ("AGENT",)
    pid_variable = "OPENCODE_PID"
    home_variables = ("OPENCODE_CONFIG",)
    account_variables = ("OPENCODE_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY")
    reports = ("dollars", "tokens")
    api_keys = ("OPENCODE_API_KEY",)
    sign_in_signs = (("auth.json", '"type"'),)
    project_settings = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
    install_folders = ("~/.opencode/bin",)

    def command(self, launch: LaunchSpec) -> Invocation:
        agent = {"mode": "primary", "steps": MAX_TURNS, "permission": _permission(launch)}
        plugins = [_plugin("opencode_waits.js"), _plugin("opencode_limits.js")]
        config = json.dumps({"agent": {"marvin-watch": agent}, "plugin": plugins})
        argv = ["opencode", "run", "--agent", "marvin-watch", "--dir", str(launch.cwd), "--format", "json"]
        argv += ["--print-logs", "--log-level", "ERROR"]  # Otherwise it waits out a limit without a word.
        if launch.access is Access.FULL:
            argv.append("--auto")
        # The file is better: the project's opencode.json is read after it, and can allow more.
        if not launch.env.get("OPENCODE_CONFIG"):
            path = launch.folder / "opencode.json"
            path.write_text(config, encoding="utf-8")
            return Invocation(argv, {"OPENCODE_CONFIG": str(path), **_QUICK_FETCH})
        if not launch.env.get("OPENCODE_CONFIG_CONTENT"):
            return Invocation(argv, {"OPENCODE_CONFIG_CONTENT": config, **_QUICK_FETCH})
        raise MarvinError("The opencode preset needs OPENCODE_CONFIG or OPENCODE_CONFIG_CONTENT.", "Unset one.")

    def tidy(self, cwd: Path, env: Mapping[str, str]) -> bool:
        _expire_orphaned_locks(env)
        return False

    def reopen(self, session: str) -> list[str] | None:
        return ["opencode", "--session", session]

    def with_handoff(self, command: Sequence[str], handoff: str) -> list[str]:
        return [*command, f"--prompt={handoff}"]

    def fork(self, argv: Sequence[str], past: PastSession) -> list[str] | None:
        if len({env.get("XDG_DATA_HOME") or env.get("HOME") for env in past.homes}) > 1:
            _bring(argv[0], past)
            _expire_orphaned_locks(past.homes[0])  # `export` and `import` may exit while they hold one.
        return [*argv, "--session", past.id, "--fork"]

    def follow(self, command: Sequence[str], env: Mapping[str, str]) -> Followed | None:
        if (config := record_in(env.get("OPENCODE_CONFIG_CONTENT", "").strip() or "{}")) is None:
            return None
        config["plugin"] = [*list_at(config, "plugin"), _plugin("opencode_plugin.js")]
        return Followed(list(command), {"OPENCODE_CONFIG_CONTENT": json.dumps(config), **_QUICK_FETCH})

    def is_billed_by_key(self, env: Mapping[str, str]) -> bool:
        """It keeps its keys in a file, and reports no price for a subscription."""
        return True

    def sign_in_folder(self, env: Mapping[str, str]) -> Path:
        return Path(env.get("XDG_DATA_HOME") or user_home(env) / ".local/share", "opencode")

    def log_events(self, line: str) -> list[Event] | None:
        # It logs a refusal, then waits as long as the server asked, be that two seconds or a week.
        refusal = re.match(r'timestamp=\S+ level=ERROR .*?message="stream error" (.*?)error\.error=(.*)', line)
        if not refusal:
            return None
        aside = {"small=true", "mode=subagent"} & set(refusal[1].split())  # Such as naming the session.
        return [] if aside else [failed(CliError(refusal[2].strip('"'), will_retry=True))]

    def usage_events(self, record: Record) -> Iterator[UsageEvent]:
        match record:
            case {"type": "step_finish", "part": dict(part)}:
                cached = count_at(field(part, "tokens", "cache"), "read", "write") or 0
                tokens = count_at(part.get("tokens"), "input", "output", "reasoning")
                spent = Spent(amount_at(part, "cost"), None if tokens is None else tokens + cached)
                yield Step(text_at(part, "id"), spent)

    def output_events(self, record: Record) -> Iterator[Event]:
        match record:
            case {"type": "error", "error": dict(error)}:
                details = error.get("data") or error
                wait = text_at(details, "responseHeaders", "retry-after")
                message = text_at(details, "message") + (f" (retry after {wait}s)" if wait else "")
                status = field(details, "statusCode") or field(details, "code")
                yield failed(CliError(message, text_at(error, "name"), status))
            case {"type": "marvin-watch.wait"}:
                yield failed(CliError(text_at(record, "message"), "usage_limit_reached", resets_at=record.get("until")))
            case {"type": "step_start"}:  # An open step is all that shows of a tool call while it runs.
                yield Event(Kind.SESSION, id=text_at(record, "sessionID"))
                yield Event(Kind.TOOL_CALL, id=text_at(record, "part", "messageID"))
            case {"type": "step_finish"}:
                yield Event(Kind.TOOL_RESULT, id=text_at(record, "part", "messageID"))
            case {"type": "text"}:
                yield Event(Kind.REPLY, text_at(record, "part", "text"))
            case {"type": "tool_use"}:  # Printed only once the call has ended.
                part = record.get("part")
                call = tool_call(text_at(part, "callID"), text_at(part, "tool"), field(part, "state", "input"))
                yield call
                refused = text_at(part, "state", "error").startswith(_REFUSALS)
                refused = refused or shows_refusal(text_at(part, "state", "output"))
                has_failed = text_at(part, "state", "status") == "error" or field(part, "state", "metadata", "exit")
                yield call._replace(kind=Kind.DENIAL if refused else Kind.TOOL_RESULT, has_failed=bool(has_failed))
                yield from todo_list(field(part, "tool") == "todowrite" and field(part, "state", "input", "todos"))


def _plugin(name: str) -> str:
    return Path(__file__).with_name(name).as_uri()


def _permission(launch: LaunchSpec) -> Record:
    """An agent's rules come after the global ones, and the last that matches wins.

    So none of ours allows everything: opencode's defaults do that, below the user's rules.
    """
    if launch.access is Access.FULL:
        return {}
    works = launch.access is Access.WORK
    shell = {} if works else {"*": "deny"}
    shell["marvin-watch *"] = "deny"
    shell |= {f"{each} *": "allow" for each in OPEN_COMMANDS} | {"marvin-watch take *--force*": "deny"}
    permission: Record = {"edit": "deny", "task": "deny", "webfetch": "deny", "websearch": "deny", "bash": shell}
    if works:
        permission["edit"] = dict.fromkeys(_guarded(launch), "deny")
        # By default these two ask, and a question ends the run.
        permission["external_directory"] = {"*": "deny"} | {f"{path}/*": "allow" for path in launch.writable}
        permission["read"] = {"*.env": "deny", "*.env.*": "deny", "*.env.example": "allow"}
    return permission


def _guarded(launch: LaunchSpec) -> Iterator[str]:
    """Its rules see a path from the top of the repository."""
    cwd = launch.cwd.resolve()
    top = next((folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists()), cwd)
    for path in launch.guarded:
        inside = "/*" if path.is_dir() else ""
        yield f"*{tail_of(path)}{inside}"
        if path.is_relative_to(top):
            yield f"{path.relative_to(top).as_posix()}{inside}"


def _locks(env: Mapping[str, str]) -> Path:
    return Path(env.get("XDG_STATE_HOME") or user_home(env) / ".local/state", "opencode/locks")


def _expire_orphaned_locks(env: Mapping[str, str]) -> None:
    """opencode breaks a lock only when it is a minute old, and cannot start until then."""
    for lock in _locks(env).glob("*.lock"):
        with suppress(OSError):
            if not _may_be_held(lock):
                for part in (lock, *lock.iterdir()):
                    os.utime(part, (0, 0))


def _may_be_held(lock: Path) -> bool:
    import socket

    import psutil

    living = {each.pid: each for each in psutil.process_iter(["status"]) if each.info["status"] != psutil.STATUS_ZOMBIE}
    with suppress(FileNotFoundError):
        match record_in((lock / "meta.json").read_text(encoding="utf-8", errors="replace")):
            case {"pid": int(pid), "hostname": host}:
                return host != socket.gethostname() or pid in living
    # It writes its name last, so a lock without one may belong to any opencode that uses this folder.
    for process in living.values():
        with suppress(psutil.Error):
            if "opencode" in process.name() and _locks(process.environ()) == lock.parent:
                return True
    return False


def _bring(program: str, past: PastSession) -> None:
    """Import a session from the account that has it."""
    import subprocess
    from tempfile import TemporaryDirectory

    from marvin_watch.system import native

    with TemporaryDirectory() as scratch:
        file = Path(scratch, "session.json")
        for env in past.homes:
            with file.open("wb") as export:
                # --pure: no plug-ins, for which it would first wait on a package to be fetched.
                ran = subprocess.run(
                    **native.to_start([program, "export", "--pure", past.id], env),
                    stdin=subprocess.DEVNULL,
                    stdout=export,
                    stderr=subprocess.DEVNULL,
                    timeout=_SECONDS_TO_COPY,
                )
            if ran.returncode == 0:
                if env is not past.homes[0]:
                    subprocess.run(
                        **native.to_start([program, "import", "--pure", str(file)], past.homes[0]),
                        stdin=subprocess.DEVNULL,
                        capture_output=True,
                        timeout=_SECONDS_TO_COPY,
                    )
                return


CLI = _Opencode()
