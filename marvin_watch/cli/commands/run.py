import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from contextlib import suppress

from marvin_watch import agents
from marvin_watch.base.errors import UsageError
from marvin_watch.base.times import format_duration
from marvin_watch.cli import options
from marvin_watch.memory import notes
from marvin_watch.project.locate import Project, find_project
from marvin_watch.state.lock import is_watched
from marvin_watch.successors.foreground import run_in_terminal


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument("--force", action="store_true", help="take the lease even from a live holder")
    parser.add_argument("words", metavar="-- COMMAND", nargs=REMAINDER, help="the orchestrator and its arguments")


def run(args: Namespace) -> int:
    command = args.words[1:] if args.words[:1] == ["--"] else args.words
    if not command:
        raise UsageError("Name the orchestrator to run, for example: marvin-watch run -- claude")
    project = find_project(args.folder)
    if (vendor := agents.vendor_of(command)) and (advice := agents.named(vendor).advice_for_run(command)):
        print(f"marvin-watch: {advice}", file=sys.stderr)
    code = run_in_terminal(project, args.agent or project.agent, command, force=args.force)
    if is_watched(project.home) and (warning := _coming_launch(project)):
        with suppress(OSError):  # The terminal may be gone.
            print(f"marvin-watch: {warning}", file=sys.stderr)
    return code


def _coming_launch(project: Project) -> str | None:
    """Whoever has just left by hand may not expect the work to go on."""
    from marvin_watch.state.status import Reporter, Status  # Too slow to load before the command.

    status = Reporter(project.name, lambda: project).look()
    if not isinstance(status, Status) or not (holder := status.evidence.situation.holder):
        return None
    launch, owed = status.settings.launch, status.verdict.owed
    allowed = status.settings.successor and status.state in launch.on and launch.max_per_hour and launch.max_per_day
    if holder.lease.holding.note != notes.BY_HAND or not owed or not allowed or status.paused_until:
        return None
    wait = format_duration(status.settings.watch.grace)
    return (
        f"Marvin is released, and work waits: {owed.what}. A successor will start, in {wait} at the earliest. "
        "To prevent that, run `marvin-watch pause`, or `marvin-watch done` if the work is finished."
    )
