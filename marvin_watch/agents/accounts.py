"""Which account and model a CLI uses, from how it is started."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from marvin_watch.agents.interface import AgentCli, with_value_apart
from marvin_watch.base.account import Account

_CHOSEN_FOR_IT = ("default", "auto", "best")


def account_of(cli: AgentCli, env: Mapping[str, str], argv: Sequence[str]) -> Account:
    """The same on every machine that is set up alike, so that a limit can travel."""
    model = _model(cli, env, argv)
    marks = [f"{name}={env[name]}" for name in sorted(cli.account_variables) if env.get(name)]
    if (folder := _portable(cli.sign_in_folder(env))) != _portable(cli.sign_in_folder({})):
        marks.append(folder)
    if model and "/" in model:  # PROVIDER/MODEL, and each provider keeps its own count.
        marks.append(model.partition("/")[0])
    # Too short to give a credential away, and long enough to tell a few accounts apart.
    digest = hashlib.sha256(os.fsencode("\0".join(marks))).hexdigest()[:8] if marks else ""
    return Account(cli.name, digest, model)


def _model(cli: AgentCli, env: Mapping[str, str], argv: Sequence[str]) -> str | None:
    words = with_value_apart(argv, "--model")
    named = [env.get(cli.model_variable, ""), *(value for flag, value in pairwise(words) if flag in ("--model", "-m"))]
    found = re.match(r"[a-z0-9][a-z0-9./:_-]{0,63}", named[-1].lower())
    return found[0] if found and not found[0].startswith(_CHOSEN_FOR_IT) else None


def _portable(folder: Path) -> str:
    folder, home = (Path(os.path.realpath(os.path.expanduser(path))) for path in (folder, "~"))
    return (folder.relative_to(home) if folder.is_relative_to(home) else folder).as_posix()
