"""A branch as the arbiter: `git push --force-with-lease` is its compare-and-swap.

The branch is always one commit with no parent, and each call has a repository of its own that it throws away. So
nothing grows, and a call that is killed leaves no lock behind.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from marvin_watch.arbiter.store import NO_ANSWER, NO_ROUTE, ArbiterError, Stored, explain
from marvin_watch.base.errors import describe
from marvin_watch.base.git_config import allowing_pushes, config_variables
from marvin_watch.project.arbiter_address import GitAddress
from marvin_watch.project.config import without_our_variables
from marvin_watch.system.files import entries, make_folder
from marvin_watch.system.git import Answer, Git, GitFailed, GitHung

_FILE, _REF, _PREFIX = "lease.json", "refs/lease", "arbiter-git-"
_ABANDONED_AFTER = 3600
# As inside a git hook, where they name the user's own repository.
_OF_A_REPOSITORY = ("GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_NAMESPACE", "GIT_QUARANTINE_PATH", "GIT_OBJECT_DIRECTORY")
_NEVER_ASK = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
_LOGIN_HELPER = """!f() { printf 'username=%s\\npassword=%s\\n' "$ARBITER_USER" "$ARBITER_PASSWORD"; }; f"""
_BY_HAND = "Try `git ls-remote` with its URL, as the user who runs the watcher."
_FAULTS = {
    r"\.lock'?: File exists": ("has its branch locked", "If that lasts, remove the branch's .lock file on the server."),
    r"non-fast-forward|protected branch|hook declined|force.push": (
        "refuses a forced push",
        "Allow forced pushes to the branches marvin-watch/* there.",
    ),
    r"host key": ("has an SSH host key that is not known here", "Connect once with ssh, and check the key."),
    r"certificate|\bSSL\b": ("has a TLS certificate that git does not accept", _BY_HAND),
    r"denied|authentication|could not read (username|password)|error: 40[13]|not enabled|read.only": (
        "refuses this machine's login, or its right to push",
        "Give git a key or a stored password that needs no prompt, with the right to write there.",
    ),
    r"not appear to be a git repo|not found|not exported": (
        "has no such repository",
        "Create it, or mend its URL.",
    ),
    r"timed out": NO_ANSWER,
    r"resolve|look up|connect|unreachable|no route|hung up": NO_ROUTE,
}


class GitStore:
    def __init__(self, address: GitAddress, branch: str, scratch: Path, seconds: float) -> None:
        """No sandboxed agent may write to `scratch`: git runs what a repository's config names."""
        self._address, self._branch, self._scratch, self._seconds = address, f"refs/heads/{branch}", scratch, seconds

    def read(self) -> Stored | None:
        with self._repository() as git:
            return self._fetch(git)

    def swap(self, expected: str | None, content: bytes) -> str | None:
        with self._repository() as git:
            version = _must(git, "fast-import", "--quiet", given=_commit(content)).decode().strip()
            lease = f"--force-with-lease={self._branch}:{expected or ''}"
            pushed = git.run("push", "--porcelain", "--no-signed", lease, "arbiter", f"{_REF}:{self._branch}")
            if not pushed.code:
                return version
            if b"(stale info)" in pushed.output:
                return None
            # A race that is lost on the server itself has no wording that all servers share.
            if b"[remote rejected]" in pushed.output and ((now := self._fetch(git)) and now.version) != expected:
                return None
            raise _fault(pushed)

    def _fetch(self, git: Git) -> Stored | None:
        fetched = git.run("fetch", "--quiet", "--depth=1", "--no-tags", "arbiter", f"+{self._branch}:{_REF}")
        if "couldn't find remote ref" in fetched.errors.lower():
            return None
        if fetched.code:
            raise _fault(fetched)
        found = _must(git, "cat-file", "--batch", given=f"{_REF}:{_FILE}\n{_REF}\n".encode())
        header, _, rest = found.partition(b"\n")
        if header.endswith(b" missing"):
            return Stored(rest.split()[0].decode(), b"")
        size = int(header.split()[2])
        return Stored(rest[size:].split()[0].decode(), rest[:size])

    @contextmanager
    def _repository(self) -> Iterator[Git]:
        deadline = time.monotonic() + self._seconds
        try:
            make_folder(self._scratch)
            self._sweep()
            with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=self._scratch, ignore_cleanup_errors=True) as name:
                folder = Path(name).absolute()
                (folder / "objects").mkdir()
                (folder / "refs").mkdir()
                (folder / "HEAD").write_bytes(b"ref: refs/heads/none\n")
                yield Git(folder, deadline, _environment(self._address, folder))
        except GitHung:
            raise ArbiterError(*NO_ANSWER) from None
        except (GitFailed, OSError) as error:
            remedy = "Check that git is installed, and that the project's folder can be written to."
            raise ArbiterError(f"could not be asked ({describe(error)})", remedy) from None

    def _sweep(self) -> None:
        """What calls that were killed left behind."""
        for entry in entries(self._scratch):
            with suppress(OSError):
                if entry.name.startswith(_PREFIX) and entry.stat().st_mtime < time.time() - _ABANDONED_AFTER:
                    shutil.rmtree(entry)


def _must(git: Git, *words: str, given: bytes) -> bytes:
    answer = git.run(*words, given=given)
    if answer.code:
        raise _fault(answer)
    return answer.output


def _fault(answer: Answer) -> ArbiterError:
    otherwise = (f"could not be used: git exited with code {answer.code}", _BY_HAND)
    return explain(answer.errors + answer.output.decode(errors="replace"), _FAULTS, otherwise)


def _commit(content: bytes) -> bytes:
    """For fast-import. With a nonce, since a push of the commit that is there succeeds whatever was expected."""
    message = f"Lease {os.urandom(16).hex()}\n"
    head = (
        f"commit {_REF}\nmark :1\ncommitter marvin-watch <marvin-watch@localhost> {int(time.time())} +0000\n"
        f"data {len(message)}\n{message}M 644 inline {_FILE}\ndata {len(content)}\n"
    )
    return head.encode() + content + b"\n\nget-mark :1\n"


def _environment(address: GitAddress, repository: Path) -> dict[str, str]:
    """The user's own, with the address in it: other users can read a command line, but not this."""
    env = {name: value for name, value in without_our_variables().items() if name not in _OF_A_REPOSITORY}
    env = allowing_pushes(env)
    config = [
        ("remote.arbiter.url", address.url),
        ("core.hooksPath", os.devnull),
        ("core.fsync", "none"),
        ("maintenance.auto", "false"),
        ("fetch.recurseSubmodules", "no"),
        ("push.recurseSubmodules", "no"),
        ("push.negotiate", "false"),
    ]
    if address.login:  # The empty one keeps the user's own helpers from storing it.
        config += [("credential.helper", ""), ("credential.helper", _LOGIN_HELPER)]
        env |= {"ARBITER_USER": address.login.user, "ARBITER_PASSWORD": address.login.password}
    return env | config_variables(env, config) | _NEVER_ASK | {"GIT_DIR": str(repository), "LC_ALL": "C"}
