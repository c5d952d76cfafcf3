"""opencode. It has plug-ins in place of hooks."""

import json
from collections.abc import Iterator

from marvin_watch.agents.errors.cli_error import CliError
from marvin_watch.agents.events import WORK, Event, Kind, failed, todo_list, tool_call
from marvin_watch.agents.interface import ALLOWED_PROGRAMS, MAX_TURNS, AgentCli, Invocation, LaunchSpec
from marvin_watch.agents.records import Record, field, text_at
from marvin_watch.base.errors import MarvinError

_REFUSALS = ("The user rejected permission", "The user has specified a rule", "Model tried to call unavailable tool")


class _Opencode(AgentCli):
    name = title = "opencode"
    session_variables = ("OPENCODE", "OPENCODE_PID")
    borrowed_variables = ("AGENT",)
    pid_variable = "OPENCODE_PID"
    home_variables = ("OPENCODE_CONFIG",)
    api_keys = ("OPENCODE_API_KEY",)
    install_folders = ("~/.opencode/bin",)

    def command(self, launch: LaunchSpec) -> Invocation:
        shell = {"*": "deny", **{f"{program} *": "allow" for program in ALLOWED_PROGRAMS}}
        # An agent's rules come after the global ones and win. Reading keeps opencode's own rules.
        permission = {"edit": "deny", "task": "deny", "webfetch": "deny", "websearch": "deny", "bash": shell}
        agent = {"mode": "primary", "steps": MAX_TURNS, "permission": permission}
        config = json.dumps({"agent": {"marvin-watch": agent}})
        argv = ["opencode", "run", "--agent", "marvin-watch", "--dir", str(launch.cwd), "--format", "json"]
        argv += ["--print-logs", "--log-level", "ERROR"]  # Otherwise it waits out a limit without a word.
        # The file is better: the project's opencode.json is read after it, and can allow more.
        if not launch.env.get("OPENCODE_CONFIG"):
            path = launch.folder / "opencode.json"
            path.write_text(config, encoding="utf-8")
            return Invocation(argv, {"OPENCODE_CONFIG": str(path)})
        if not launch.env.get("OPENCODE_CONFIG_CONTENT"):
            return Invocation(argv, {"OPENCODE_CONFIG_CONTENT": config})
        raise MarvinError("The opencode preset needs OPENCODE_CONFIG or OPENCODE_CONFIG_CONTENT. Unset one.")

    def output_events(self, record: Record) -> Iterator[Event]:
        match record:
            case {"type": "error", "error": dict(error)}:
                details = error.get("data") or error
                wait = text_at(details, "responseHeaders", "retry-after")
                message = text_at(details, "message") + (f" (retry after {wait}s)" if wait else "")
                status = field(details, "statusCode") or field(details, "code")
                yield failed(CliError(message, text_at(error, "name"), status))
            case {"type": "step_start"}:
                yield from (Event(Kind.SESSION, id=text_at(record, "sessionID")), WORK)
            case {"type": "text"}:
                yield Event(Kind.REPLY, text_at(record, "part", "text"))
            case {"type": "tool_use"}:  # Printed only once the call has ended.
                part = record.get("part")
                yield (call := tool_call(text_at(part, "callID"), text_at(part, "tool"), field(part, "state", "input")))
                refused = text_at(part, "state", "error").startswith(_REFUSALS)
                yield call._replace(kind=Kind.DENIAL if refused else Kind.TOOL_RESULT)
                yield from todo_list(field(part, "tool") == "todowrite" and field(part, "state", "input", "todos"))


CLI = _Opencode()
