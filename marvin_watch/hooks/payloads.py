"""A hook's payload, read in the dialect of the CLI that sent it."""

from marvin_watch import agents
from marvin_watch.agents.dialect import HookDialect, Payload
from marvin_watch.agents.records import record_in


def read_payload(content: bytes, cli: str | None = None) -> Payload | None:
    """None for anything that is no business of ours. Hooks that 0.1.0 installed do not name their CLI."""
    record = record_in(content.decode("utf-8-sig", errors="replace").strip()) or {}
    cli = cli or next((name for name in agents.BUILT_IN if dialect_of(name).recognises(record)), "")
    return dialect_of(cli).parse(record, cli if cli and agents.find(cli) else "")


def dialect_of(vendor: str) -> HookDialect:
    cli = agents.find(vendor) if vendor else None
    return (cli and (cli.hooks or cli.plugin_hooks)) or HookDialect()
