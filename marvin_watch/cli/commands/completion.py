"""Save it where your shell looks for such scripts:

bash  marvin-watch completion bash > ~/.local/share/bash-completion/completions/marvin-watch
zsh   marvin-watch completion zsh > ~/.zfunc/_marvin-watch   (a folder on your fpath)
fish  marvin-watch completion fish > ~/.config/fish/completions/marvin-watch.fish
"""

from argparse import Action, ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Iterator

import shtab

from marvin_watch.cli.program import build_parser


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish"], type=str.lower, help="the shell that you use")


def run(args: Namespace) -> None:
    parser = build_parser(whole=True)
    for action in _actions(parser):
        if action.metavar == "DIR":
            vars(action)["complete"] = shtab.DIRECTORY
    print(shtab.complete(parser, args.shell))


def _actions(parser: ArgumentParser) -> Iterator[Action]:
    for action in parser._actions:
        yield action
        if isinstance(action, _SubParsersAction):
            for command in action.choices.values():
                yield from _actions(command)
