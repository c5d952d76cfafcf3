"""Our hooks for one run of an agent CLI, where they are not installed."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from marvin_watch import agents
from marvin_watch.hooks import settings_files
from marvin_watch.system import native


def with_our_hooks(argv: Sequence[str], env: Mapping[str, str], cwd: Path, folder: Path) -> list[str]:
    """`folder` takes the files that this needs, and must last as long as the run."""
    name = agents.vendor_of(argv)
    if not name or not (hooks := (cli := agents.named(name)).hooks):
        return list(argv)
    config_folder = cli.config_folder(env)
    for file in (settings_files.project_file(name, cwd), config_folder / hooks.file):
        installed = settings_files.installed_command(file)
        if installed and native.find_program(installed[0], env) and hooks.is_trusted(file, argv, config_folder):
            return list(argv)  # They would fire twice.
    return [argv[0], *hooks.flags(settings_files.entries(name), argv, folder), *argv[1:]]
