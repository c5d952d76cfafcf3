"""Save it where your shell looks for such scripts:

bash  marvin-watch completion bash > ~/.local/share/bash-completion/completions/marvin-watch
zsh   marvin-watch completion zsh > ~/.zfunc/_marvin-watch   (a folder on your fpath)
fish  marvin-watch completion fish > ~/.config/fish/completions/marvin-watch.fish
"""

from argparse import Action, ArgumentParser, Namespace
from typing import Any

import shtab

from marvin_watch.cli.program import build_parser


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish"], type=str.lower, help="the shell that you use")


def run(args: Namespace) -> None:
    print(shtab.complete(build_parser(whole=True, kind=_CompletingFolders), args.shell))


class _CompletingFolders(ArgumentParser):
    def add_argument(self, *names: Any, **options: Any) -> Action:
        action = super().add_argument(*names, **options)
        if action.metavar == "DIR":
            vars(action)["complete"] = shtab.DIRECTORY
        return action
