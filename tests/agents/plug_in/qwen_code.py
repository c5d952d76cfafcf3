"""A fifth CLI, as another package would add it."""

from marvin_watch.agents.dialect import HookDialect
from marvin_watch.agents.errors.cli_error import CliError
from marvin_watch.agents.events import failed
from marvin_watch.agents.interface import AgentCli, Invocation


class QwenCode(AgentCli):
    name, title = "qwen-code", "Qwen Code"
    hooks = HookDialect()
    session_variables = ("QWEN_SESSION",)

    def command(self, launch):
        return Invocation(["qwen-code", "--unattended"], {})

    def output_events(self, record):
        if "oops" in record:
            yield failed(CliError(code="usage_limit_reached"))


CLI = QwenCode()
