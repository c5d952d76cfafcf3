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
from marvin_watch.agents.accounts import CLOUD_SETTINGS, PREFIXES, endpoints
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import plain
from marvin_watch.project.config import ENV_PREFIX
from marvin_watch.project.home import CONFIG_VARIABLE, HOME, STATE_VARIABLE, Home
from marvin_watch.project.locate import PROJECT_VARIABLE
from marvin_watch.project.settings import Settings
from marvin_watch.successors.environment import among, orphaned, successor_environment

_OWN = (PROJECT_VARIABLE, STATE_VARIABLE)
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_ADDRESSES = (*_PROXIES, "*_BASE_URL", "*_API_BASE", "*_ENDPOINT")
# They hold no secret, unless it is in an address: a unit file is not private.
_CARRIED = (
    CONFIG_VARIABLE,
    *("FERRYMAN_ROOT", "FERRYMAN_STATE_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "NODE_USE_SYSTEM_CA", "*_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *(*_PROXIES, "NO_PROXY", *CLOUD_SETTINGS),
    *(name for endpoint in endpoints() for name in endpoint.addresses),
    *(name for cli in agents.built_in() for name in cli.home_variables + cli.plain_variables),
)
_USED = (*_CARRIED, "SSH_AUTH_SOCK", *(f"{prefix.upper()}_*" for prefix in (*PREFIXES, *agents.BUILT_IN)))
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
    log: PurePath  # For a manager that keeps none of its own.

    @property
    def argv(self) -> list[str]:
        return [str(self.python), "-P", "-m", "marvin_watch", "watch", str(self.root)]


def service_name(root: PurePath) -> str:
    """The folder's name for people, and a digest of its path, as two projects may share the name."""
    words = re.findall(r"[a-z0-9]+", root.name.lower()[:40])
    return "-".join(["marvin-watch", *words, sha256(os.fsencode(root)).hexdigest()[:8]])


def service_for(root: Path, env: Mapping[str, str]) -> Service:
    # The interpreter's link is not resolved: that would leave its virtual environment.
    home = Home(root / HOME)
    variables = variables_for(home, env)
    service = Service(service_name(root), root, Path(sys.executable), Path.home(), variables, home.service_log)
    for text in (*service.argv, str(service.user_home), *service.env.values()):
        if plain(text) != text or "\n" in text or "\t" in text:
            raise MarvinError(
                f"A service file cannot hold {text!r}: it has a control character, or is not UTF-8. Rename it."
            )
    return service


def variables_for(home: Home, env: Mapping[str, str]) -> dict[str, str]:
    return {"PATH": _path(env), STATE_VARIABLE: str(home.user_state), **_carried(env)}


def left_behind(settings: Settings, env: Mapping[str, str]) -> list[str]:
    """The variables that a watcher would use in this shell, and that the service will not have."""
    named = [name for successor in settings.successor for name in successor.pass_env]
    given = [name for successor in settings.successor for name in successor.env]
    passed = successor_environment(env, pass_env=named, alert_urls=(), given=given)
    used = {name for name in passed if among(name, _USED) or name.upper() in map(str.upper, named)}
    used |= {name for name in env if name.upper().startswith(ENV_PREFIX) and name not in _OWN}
    # These are dropped in the shell too, but the user believes in them.
    return sorted(name for name in {*used, *orphaned(env)} - _carried(env).keys() if env[name])


def _carried(env: Mapping[str, str]) -> dict[str, str]:
    """No credential is, and so neither is the endpoint that it belongs to."""
    staying = orphaned(env)
    return {
        name: value
        for name, value in sorted(env.items())
        if value and among(name, _CARRIED) and name not in staying and not _may_be_secret(name, value)
    }


def _may_be_secret(name: str, value: str) -> bool:
    """An address with a login, a query, or a part of its path as long as a token."""
    return among(name, _ADDRESSES) and bool(re.search(r"[@?#]|/[^/]{20}", value.split("//", 1)[-1]))


def _path(env: Mapping[str, str]) -> str:
    own = [folder for folder in env.get("PATH", "").split(os.pathsep) if os.path.isabs(folder)]
    # Version managers such as fnm put a link on PATH that goes away with the shell.
    lasting = [os.path.realpath(folder) for folder in own]
    usual = map(os.path.expanduser, _USUAL_FOLDERS if os.name == "posix" else ())
    return os.pathsep.join(dict.fromkeys([*own, *lasting, sysconfig.get_path("scripts"), *usual]))
