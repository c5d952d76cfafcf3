"""Any other command. It may be a script around one of the CLIs, so its output is read as any of theirs."""

from collections.abc import Iterable, Sequence

from marvin_watch.agents import built_in
from marvin_watch.agents.events import Event, UsageEvent
from marvin_watch.agents.interface import AgentCli
from marvin_watch.agents.records import Record


class _Other(AgentCli):
    def output_events(self, record: Record) -> Iterable[Event]:
        return next(filter(None, (list(cli.output_events(record)) for cli in built_in())), ())

    def usage_events(self, record: Record) -> Iterable[UsageEvent]:
        return next(filter(None, (list(cli.usage_events(record)) for cli in built_in())), ())

    def log_events(self, line: str) -> list[Event] | None:
        return next((events for cli in built_in() if (events := cli.log_events(line)) is not None), None)

    def own_lines(self, lines: Sequence[str]) -> Sequence[str]:
        return min((cli.own_lines(lines) for cli in built_in()), key=len)


OTHER = _Other()
