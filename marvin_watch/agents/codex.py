"""Codex."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from marvin_watch.agents import codex_sandbox
from marvin_watch.agents.dialect import HookDialect, HookEvent, Payload, transcript_name
from marvin_watch.agents.errors.cli_error import CliError
from marvin_watch.agents.events import (
    WORK,
    Event,
    Gauge,
    Kind,
    Total,
    UsageEvent,
    failed,
    images,
    shows_refusal,
    todo_list,
    tool_call,
    window,
)
from marvin_watch.agents.interface import (
    AgentCli,
    Endpoint,
    Followed,
    Hold,
    Invocation,
    LaunchSpec,
    PastSession,
    addresses_of,
    format_version,
    toml,
)
from marvin_watch.agents.records import (
    Record,
    amount_at,
    count_at,
    field,
    first_text,
    list_at,
    record_in,
    strings_at,
    table_at,
    text_at,
    texts_in,
)
from marvin_watch.base.access import Access
from marvin_watch.base.usage import Spent

_NO_SERVER = {"exec", "--no-daemon", "--remote"}  # With one of these, it does not use its shared server.
_FIRST_WITH_NO_DAEMON = (0, 156, 0)
_SECTION = r"(?:user|codex|exec|thinking|(?:succeeded|exited -?\d+) in [\w. ]{1,20}:)$"
_TOOLS = ("command_execution", "file_change", "mcp_tool_call", "collab_tool_call", "web_search")
_APPROVAL = "default_tools_approval_mode"
_REJECTED = r"(?:Script error:\n)?(?:exec_command failed: .*Rejected\(|patch rejected|approval policy is Never)"
_APPROVES = "Implement the plan."  # What it sends when the human accepts a plan.
_LAST, _WINDOW = "payload.info.last_token_usage", "payload.info.model_context_window"
_GAUGES = (
    Gauge("context", (f"{_LAST}.input_tokens", f"{_LAST}.output_tokens"), _WINDOW),
    Gauge("context", (f"{_LAST}.total_tokens",), _WINDOW),
    *(
        Gauge("allowance", (f"{limit}.used_percent",), 100, until=f"{limit}.resets_at")
        for limit in ("payload.rate_limits.primary", "payload.rate_limits.secondary")
    ),
)


class _Hooks(HookDialect):
    file = "hooks.json"
    events = {**HookDialect.events, "Interrupt": HookEvent.INTERRUPT}
    after_install = (
        "Codex skips hooks until you trust them: start `codex` in the project, trust the folder, "
        "and accept the hooks when it asks."
    )
    silent_at_limit = True
    allows_at = HookEvent.ASK
    headless_words = ("exec", "e", "review")
    question_tool = "request_user_input"
    edit_tools = ("apply_patch", "file_change")  # The second is what its output calls the first.

    def timeout(self, event: str) -> int:
        return 3 if event in ("SessionEnd", "Interrupt") else super().timeout(event)  # The most that it allows.

    def flags(self, entries: Mapping[str, Record], argv: Sequence[str], folder: Path) -> list[str]:
        """With the digest by which it trusts each of ours. Any other hook still needs the user's trust."""
        from hashlib import sha256

        if any(re.match(r"(?:-c|--config=)?hooks\b", word) for word in argv):
            return []  # The user's flag and ours would replace each other.
        settings, trusted = {}, {}
        for event, group in entries.items():
            name = re.sub(r"\B(?=[A-Z])", "_", event).lower()
            known_as = {"event_name": name, "hooks": [handler | {"async": False} for handler in group["hooks"]]}
            digest = sha256(json.dumps(known_as, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode())
            trusted[f"/<session-flags>/config.toml:{name}:0:0"] = {"trusted_hash": f"sha256:{digest.hexdigest()}"}
            settings[event] = [group]
        return [f"--config=hooks={toml(settings | {'state': trusted})}"]

    def is_trusted(self, file: Path, argv: Sequence[str], config_folder: Path) -> bool:
        accepted = field(_config(config_folder), "hooks", "state")
        reviewed = isinstance(accepted, dict) and any(key.startswith(f"{file}:") for key in accepted)
        return reviewed or "--dangerously-bypass-hook-trust" in argv

    def is_planning(self, row: Record) -> bool | None:
        mode = text_at(row, "payload", "collaboration_mode_kind")
        return mode == "plan" if mode else None

    def recognises(self, record: Record) -> bool:
        return "turn_id" in record or transcript_name(record).startswith("rollout-")

    def refine(self, payload: Payload, record: Record) -> Payload:
        return payload._replace(old_session_stays=True, gauges=_GAUGES)

    def prompt(self, text: str) -> Iterator[Event]:
        return _typed(text)

    def fullness(self, text: str) -> float:
        return len(text.encode(errors="replace")) / 9_500  # It cuts at 2,500 tokens of four bytes.

    def is_server(self, argv: Sequence[str]) -> bool:
        return "app-server" in argv

    def is_terminal(self, argv: Sequence[str]) -> bool:
        return not {"app-server", "exec"} & set(argv)


class _Codex(AgentCli):
    name, title = "codex", "Codex"
    package, oldest = "@openai/codex", (0, 152, 0)
    hooks = _Hooks()
    session_variables = ("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CODEX_CI", "CODEX_SANDBOX*")
    id_variables = ("CODEX_SESSION_ID", "CODEX_THREAD_ID")
    home_variables = ("CODEX_HOME",)
    account_variables = ("CODEX_API_KEY",)
    sign_in_signs = (("auth.json", ""), ("config.toml", "model_provider"), ("config.toml", "auth_credentials_store"))
    project_settings = (".codex/hooks.json", ".codex/config.toml", ".codex/rules")
    transcripts = "sessions/*/*/*/rollout-*{id}.jsonl"
    reports = ("tokens", "allowance")
    api_keys = ("CODEX_API_KEY",)
    endpoints = (Endpoint(addresses_of("OPENAI"), ("OPENAI_API_KEY", *api_keys)),)
    plain_variables = ("CODEX_CA_CERTIFICATE",)

    def command(self, launch: LaunchSpec) -> Invocation:
        argv = ["codex", "exec", "--json", "--skip-git-repo-check", "--disable", "unbounded_connection_retries"]
        settings = ["allow_login_shell=false"]  # A login shell resets PATH.
        settings += (f"shell_environment_policy.{setting}" for setting in self._variables(launch))
        # It reads allow rules only from the user's own folders, so we open its sandbox just far enough.
        if profile := codex_sandbox.profile(launch, self.config_folder(launch.env)):
            settings += ['default_permissions="marvin-watch"', 'approval_policy="never"']
            settings += (f"permissions.marvin-watch.{key}={toml(table)}" for key, table in profile.items())
        else:
            argv += ["--dangerously-bypass-approvals-and-sandbox"]
        return Invocation([*argv, *(f"--config={setting}" for setting in settings)], {})

    def hold(self, access: Access, env: Mapping[str, str]) -> Hold:
        return Hold(sandbox=access is not Access.FULL)

    def hides(self, launch: LaunchSpec, path: Path) -> bool:
        return codex_sandbox.hides(launch, self.config_folder(launch.env), path)

    def closed_servers(self, launch: LaunchSpec) -> dict[str, str]:
        servers = table_at(codex_sandbox.users_config(launch, self.config_folder(launch.env)), "mcp_servers")
        return {
            name: f'Add "--config", \'mcp_servers.{name}.{_APPROVAL}="approve"\' to its `args`.'
            for name, server in servers.items()
            if field(server, "enabled") is not False and field(server, _APPROVAL) != "approve"
        }

    def reopen(self, session: str) -> list[str] | None:
        """It would take up the preset's permissions, whose profile is gone, so the user's own are named."""
        config = _config(self.config_folder(os.environ))
        sandbox = f"--sandbox={text_at(config, 'sandbox_mode') or 'workspace-write'}"
        profile = text_at(config, "default_permissions")
        rights = f"--config=default_permissions={toml(profile)}" if profile else sandbox
        approval = f"--config=approval_policy={toml(config.get('approval_policy', 'on-request'))}"
        return ["codex", *self.run_flags(), rights, approval, "resume", session]

    def fork(self, argv: Sequence[str], past: PastSession) -> list[str] | None:
        if not (file := self.transcript_of(past)):
            return None
        _bring(file, self.config_folder(past.homes[0]) / "sessions")
        return [*argv, "fork", past.id, "-"]

    def _variables(self, launch: LaunchSpec) -> Iterator[str]:
        """Settings that carry our variables, and no others, past the user's filters."""
        yield from (f"set.{name}={toml(launch.env[name])}" for name in launch.needed if name in launch.env)
        if names := list_at(_config(self.config_folder(launch.env)), "shell_environment_policy", "include_only"):
            yield f"include_only={toml([*names, *launch.needed])}"

    def process_lock(self, env: Mapping[str, str]) -> str:
        """Each process puts a folder of its own helpers on the PATH."""
        folders = (each for each in env.get("PATH", "").split(os.pathsep) if "codex-arg0" in each)
        return next(filter(os.path.exists, (os.path.join(folder, ".lock") for folder in folders)), "")

    def run_flags(self, program: str = "codex") -> list[str]:
        version = self.version_at(shutil.which(program))
        return [] if version and version < _FIRST_WITH_NO_DAEMON else ["--no-daemon"]

    def follow(self, command: Sequence[str], env: Mapping[str, str]) -> Followed | None:
        """On its shared server, quitting fires no hook and two terminals cannot be told apart."""
        if _NO_SERVER & set(command) or not self.version_at(shutil.which(command[0])):
            return None
        return Followed([command[0], *self.run_flags(command[0]), *command[1:]], {})

    def advice_for_run(self, command: Sequence[str]) -> str | None:
        """An older release would refuse the flag, so it is only advised where the version cannot be read."""
        if _NO_SERVER & set(command) or self.version_at(shutil.which(command[0])):
            return None
        return (
            f"Add --no-daemon (from Codex {format_version(_FIRST_WITH_NO_DAEMON)} on), or Codex may run its commands "
            "as if they came from another terminal."
        )

    def usage_events(self, record: Record) -> Iterator[UsageEvent]:
        match record:
            case {"type": "turn.completed", "usage": dict(usage)}:
                yield Total(_tokens(usage))
            case {"payload": {"type": "token_count", **counts}}:  # Only in its transcript.
                if _tokens(field(counts, "info", "last_token_usage")).tokens:
                    yield Total(_tokens(field(counts, "info", "total_token_usage")))
                for name in ("primary", "secondary"):
                    limit = field(counts, "rate_limits", name)
                    yield from window(name, amount_at(limit, "used_percent"), field(limit, "resets_at"))

    def output_events(self, record: Record) -> Iterator[Event]:
        match record:
            case {"type": "thread.started", "thread_id": str(session)}:
                yield Event(Kind.SESSION, id=session)
            case {"type": "turn.failed", "error": dict(error)}:
                yield failed(_error(error))
            case {"type": "error", "message": str(message)} if "severity" not in record:
                yield failed(CliError(message))
            case {"item": {"type": "error"}}:  # Good runs have these too, as warnings.
                pass
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                yield Event(Kind.REPLY, text)
            case {"item": {"type": "todo_list", "items": items}}:
                yield from todo_list(items)
            case {"type": "item.started" | "item.completed", "item": dict(item)} if item.get("type") in _TOOLS:
                yield _tool_event(item, finished=record["type"] == "item.completed")
            case {"type": "item.started" | "item.completed" | "turn.started" | "turn.completed"}:
                yield WORK

    def transcript_events(self, record: Record) -> Iterator[Event]:
        match record:
            case {"payload": {"type": "task_complete", "error": dict(error)}}:
                yield failed(_error(error))
            # A row with the role "user" may also be AGENTS.md, or what a hook said.
            case {"payload": {"type": "item_completed", "item": {"type": "UserMessage", "content": content}}}:
                yield from _typed(
                    texts_in(content),
                    [text_at(part, "path") for part in list_at(content) if field(part, "type") == "local_image"],
                )
            case {"payload": {"type": "user_message", "message": str(text), **more}}:  # As older releases have it.
                if more.get("kind", "plain") == "plain":
                    yield from _typed(text, strings_at(more, "local_images"))
            case {"payload": {"type": "agent_message", "message": str(text)}}:
                yield Event(Kind.REPLY, text)
            case {"payload": {"type": "item_completed", "item": {"type": "Plan", "text": str(plan)}}}:
                yield Event(Kind.PROPOSAL, plan)
            case {"payload": {"type": "thread_goal_updated", "goal": {"objective": str(goal)}}}:
                yield Event(Kind.GOAL, goal)
            case {"payload": {"type": "verified_answer", "questions": list(questions)}}:
                for each in questions:
                    yield Event(Kind.ANSWER, text_at(each, "answer"), question=text_at(each, "question"))
            case {"payload": {"type": "item_completed", "item": {"type": "AgentMessage", "content": content}}}:
                yield Event(Kind.REPLY, texts_in(content))
            case {"type": "compacted", "payload": {"message": str(summary)}}:  # Empty if OpenAI has encrypted it.
                yield Event(Kind.SUMMARY, summary)
            case {"payload": {"name": "update_plan", "arguments": str(arguments)}}:
                yield from (*_plan(arguments), WORK)
            case {"payload": {"name": "exec", "input": str(script)}}:
                yield from (*_plan(script.partition("tools.update_plan(")[2]), WORK)
            case {"payload": {"type": "item_completed", "item": {"status": "declined", **item}}}:
                subject = _without_shell(shlex.join(strings_at(item, "command"))) or " ".join(table_at(item, "changes"))
                yield Event(Kind.REFUSAL, question=subject or text_at(item, "type"))
            case {"type": "response_item"} | {"payload": {"type": "task_started" | "task_complete"}}:
                yield WORK

    def unprinted_refusals(self, record: Record) -> Iterator[Event]:
        """Its output has no item for a call that a rule rejects, or that its sandbox stops at once."""
        match record:
            case {"payload": {"call_id": str(call), "output": output}}:
                parts = [output] if isinstance(output, str) else [text_at(part, "text") for part in list_at(output)]
                yield Event(Kind.DENIAL if any(map(_is_refusal, parts)) else Kind.TOOL_RESULT, "a tool call", call)
            case {"payload": {"call_id": str(call), "name": str(tool), **given}}:
                yield Event(Kind.TOOL_CALL, _called(tool, first_text(given, "input", "arguments")), call)

    def own_lines(self, lines: Sequence[str]) -> Sequence[str]:
        """In text mode it prints prose and tool output under headings, and its own errors after "ERROR"."""
        headings = [index for index, line in enumerate(lines) if re.match(_SECTION, line)]
        if not headings:
            return lines
        errors = (index for index in range(headings[-1], len(lines)) if lines[index].startswith("ERROR"))
        return lines[next(errors, len(lines)) :]


def _typed(text: str, pictures: Sequence[str] = ()) -> Iterator[Event]:
    yield Event(Kind.PROMPT, text, attached=images(pictures))
    if text == _APPROVES:
        yield Event(Kind.APPROVAL)


def _tokens(usage: object) -> Spent:
    return Spent(tokens=count_at(usage, "input_tokens", "output_tokens") or count_at(usage, "total_tokens"))


def _config(folder: Path) -> Record:
    return codex_sandbox.read_config(folder / "config.toml")


def _bring(rollout: Path, sessions: Path) -> None:
    """Copy a session from another account, with those it was forked from: a fork only points to its parent."""
    theirs, seen = rollout.parents[3], set()
    file: Path | None = rollout
    while file and file not in seen and theirs.resolve() != sessions.resolve():
        seen.add(file)
        copy = sessions / file.relative_to(theirs)
        if not copy.exists() or copy.stat().st_size < file.stat().st_size:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
        with file.open("rb") as lines:
            parent = text_at(json.loads(lines.readline()), "payload", "history_base", "thread_id")
        file = next(theirs.glob(f"*/*/*/rollout-*{parent}.jsonl"), None) if parent else None


def _tool_event(item: Record, *, finished: bool) -> Event:
    paths = " ".join(text_at(change, "path") for change in list_at(item, "changes"))
    tool = ".".join(filter(None, (text_at(item, "server"), text_at(item, "tool"))))
    subject = _without_shell(text_at(item, "command")) or paths or tool or text_at(item, "url")
    call = tool_call(text_at(item, "id"), item["type"], {"command": subject})
    if not finished:
        return call
    has_failed = item.get("status") == "failed"
    refused = shows_refusal(text_at(item, "aggregated_output"), failed_in_sandbox=has_failed)
    if has_failed and (paths or re.search("requires approval|cancelled", text_at(item, "error", "message"))):
        refused = True
    return call._replace(kind=Kind.DENIAL if refused else Kind.TOOL_RESULT, has_failed=has_failed)


def _without_shell(command: str) -> str:
    """As the model gave it, and as the transcript has it."""
    with suppress(ValueError):
        match shlex.split(command):
            case [_, "-c" | "-lc", script]:
                return script
    return command


def _called(tool: str, source: str) -> str:
    """In the words of `_tool_event`, from a call's JSON or from the script that makes the call."""
    source = source[:20_000]
    if quoted := re.findall(r'\bcmd"?:\s*("(?:[^"\\]|\\.)*")', source):
        commands = (text_at(record_in(f'{{"cmd": {each}}}'), "cmd") or each for each in quoted)
        return f"command_execution {'; '.join(commands)}"
    if paths := re.findall(r"\*\*\* \w+ File: (.+?)(?:\\n|\n)", source):
        return f"file_change {' '.join(paths)}"
    return tool


def _is_refusal(output: str) -> bool:
    if result := record_in(output):
        return shows_refusal(text_at(result, "output"), failed_in_sandbox=bool(result.get("exit_code")))
    has_failed = re.search(r"(?m)^Process exited with code [1-9]", output[:300])
    return bool(re.match(_REJECTED, output) or (has_failed and shows_refusal(output, failed_in_sandbox=True)))


def _plan(source: str) -> list[Event]:
    """From JSON, or from a JavaScript literal, whose keys may be bare."""
    quoted = re.sub(r'("(?:[^"\\]|\\.)*")|\b(\w+)(?=:)', lambda found: found[1] or f'"{found[2]}"', source[:20_000])
    with suppress(ValueError, RecursionError):
        return todo_list(field(json.JSONDecoder().raw_decode(quoted)[0], "plan"))
    return []


def _error(error: Record) -> CliError:
    return CliError(text_at(error, "message"), text_at(error, "codex_error_info"))


CLI = _Codex()
