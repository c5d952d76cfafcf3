"""What a service must know, whichever manager runs it."""

import os
import re
import sys
import sysconfig
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path, PurePath
from typing import NamedTuple

from marvin_watch import agents
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import plain
from marvin_watch.project.config import ENV_PREFIX
from marvin_watch.project.locate import PROJECT_VARIABLE
from marvin_watch.project.settings import Settings

# They say where files are, and hold no secret: a unit file is not private.
_CARRIED = (
    *("FERRYMAN_ROOT", "FERRYMAN_STATE_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"),
    *(name for cli in agents.built_in() for name in cli.home_variables),
)
_MISSED = ("HTTP_PROXY", "HTTPS_PROXY", *(name for cli in agents.built_in() for name in cli.subscription_tokens))
# Where the agent CLIs' installers put them, so that one installed later is found too.
_USUAL_FOLDERS = (
    "~/.local/bin",
    *(folder for cli in agents.built_in() for folder in cli.install_folders),
    *("/opt/homebrew/bin", "/usr/local/bin", "/usr/bin", "/bin"),
)


class Service(NamedTuple):
    name: str
    root: PurePath
    python: PurePath
    user_home: PurePath
    env: dict[str, str]

    @property
    def argv(self) -> list[str]:
        return [str(self.python), "-P", "-m", "marvin_watch", "watch", str(self.root)]


def service_name(root: PurePath) -> str:
    """The folder's name for people, and a digest of its path, as two projects may share the name."""
    words = re.findall(r"[a-z0-9]+", root.name.lower()[:40])
    return "-".join(["marvin-watch", *words, sha256(os.fsencode(root)).hexdigest()[:8]])


def service_for(root: Path, env: Mapping[str, str]) -> Service:
    carried = {name: env[name] for name in _CARRIED if env.get(name)}
    # The interpreter's link is not resolved: that would leave its virtual environment.
    service = Service(service_name(root), root, Path(sys.executable), Path.home(), {"PATH": _path(env), **carried})
    for text in (*service.argv, str(service.user_home), *service.env.values()):
        if plain(text) != text or "\n" in text or "\t" in text:
            raise MarvinError(
                f"A service file cannot hold {text!r}: it has a control character, or is not UTF-8. Rename it."
            )
    return service


def left_behind(settings: Settings, env: Mapping[str, str]) -> list[str]:
    """The variables that a watcher would use in this shell, and that the service will not have."""
    wanted = {*_MISSED, *(name.upper() for successor in settings.successor for name in successor.pass_env)}
    return sorted(
        name
        for name, value in env.items()
        if value and name != PROJECT_VARIABLE and (name.upper() in wanted or name.upper().startswith(ENV_PREFIX))
    )


def _path(env: Mapping[str, str]) -> str:
    own = [folder for folder in env.get("PATH", "").split(os.pathsep) if os.path.isabs(folder)]
    # Version managers such as fnm put a link on PATH that goes away with the shell.
    lasting = [os.path.realpath(folder) for folder in own]
    usual = map(os.path.expanduser, _USUAL_FOLDERS if os.name == "posix" else ())
    return os.pathsep.join(dict.fromkeys([*own, *lasting, sysconfig.get_path("scripts"), *usual]))
