"""Reading `lease.arbiter`. The address is a secret, so no error quotes any part of it."""

import os
import re
from typing import NamedTuple
from urllib.parse import unquote

_FORMS = 'must be "git+" and a git URL, or like "etcd://a:2379,b:2379,c:2379" ("etcds://" for TLS)'
_ETCD_PORT = 2379
_FILES = ("ca", "cert", "key")


class Login(NamedTuple):
    user: str
    password: str


class GitAddress(NamedTuple):
    url: str  # Without the login, since git puts the URL on a command line.
    login: Login | None


class EtcdAddress(NamedTuple):
    members: tuple[tuple[str, int], ...]
    tls: bool
    login: Login | None
    files: dict[str, str]


def parse_address(address: str) -> GitAddress | EtcdAddress:
    address = address.strip()
    if not address.isprintable():
        raise ValueError("must not hold a control character")
    if address.lower().startswith("git+"):
        return _git(address[4:])
    if etcd := re.fullmatch(r"(?i)etcd(s?)://(?:([^/?]*)@)?([^/?]*)/?(?:\?(.*))?", address):
        return _etcd(bool(etcd[1]), etcd[2], etcd[3], etcd[4])
    raise ValueError(_FORMS)


def _git(url: str) -> GitAddress:
    url = re.sub(r"^\w+://", lambda scheme: scheme[0].lower(), os.path.expanduser(url))
    if not os.path.isabs(url) and not re.match(r"\w[^/]*:.*[^/]", url):
        raise ValueError('after "git+" must come a git URL, such as ssh://git@example.org/leases.git, or a whole path')
    if web := re.fullmatch(r"(https?://)([^/:]*):([^/]*)@(.*)", url):
        return GitAddress(web[1] + web[4], _login(web[2], web[3]))
    return GitAddress(url, None)


def _etcd(tls: bool, login: str | None, members: str, options: str | None) -> EtcdAddress:
    user, _, password = (login or "").partition(":")
    if login is not None and not (user and password):
        raise ValueError("a login is written user:password@, before the first member")
    files = {}
    for option in filter(None, (options or "").split("&")):
        name, _, path = option.partition("=")
        files[name.lower()] = os.path.expanduser(unquote(path))
    if not files.keys() <= {*_FILES} or not all(map(os.path.isabs, files.values())):
        raise ValueError('after "?" may come ca=, cert= and key=, each with a whole path, and joined by "&"')
    if files and not tls:
        raise ValueError('certificates need "etcds://"')
    if ("cert" in files) != ("key" in files):
        raise ValueError("cert= and key= go together")
    return EtcdAddress(tuple(map(_member, members.split(","))), tls, _login(user, password) if login else None, files)


def _member(text: str) -> tuple[str, int]:
    member = re.fullmatch(r"(?a)(?:\[([0-9a-fA-F:.]+)\]|([\w-]+(?:\.[\w-]+)*\.?))(?::(\d{1,5}))?", text.strip())
    if not member or not 0 < (port := int(member[3] or _ETCD_PORT)) < 2**16:
        raise ValueError("each member is written host:port, with commas between them")
    return member[1] or member[2], port


def _login(user: str, password: str) -> Login:
    login = Login(unquote(user), unquote(password))
    if not "".join(login).isprintable():
        raise ValueError("must not hold a control character")
    return login
