"""`doctor --rehearse`: a successor is started as the watcher would start it, but on a scratch repository."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from marvin_watch.agents.accounts import keys_in_shell
from marvin_watch.base.death import LASTING, Cause
from marvin_watch.base.errors import MarvinError, UsageError, as_ours
from marvin_watch.base.run_ids import run_id
from marvin_watch.base.text import one_line
from marvin_watch.base.times import MINUTE, SECOND, format_duration
from marvin_watch.base.usage import Spent, format_amount
from marvin_watch.memory.terms import load_local_term, new_token
from marvin_watch.memory.writer import writing
from marvin_watch.policy.evidence import Outcome, Process
from marvin_watch.policy.state import Run
from marvin_watch.policy.verdict import in_words
from marvin_watch.project.config import ENV_PREFIX
from marvin_watch.project.home import CONFIG_VARIABLE, STATE_VARIABLE
from marvin_watch.project.in_force import config_to_report
from marvin_watch.project.locate import Project
from marvin_watch.project.settings import Settings, Successor
from marvin_watch.project.setup import set_up
from marvin_watch.setup.doctor.agents import SIGNING_REMEDY
from marvin_watch.setup.doctor.finding import Finding, fault, ok, warning
from marvin_watch.successors import workspace
from marvin_watch.successors.command import cli_of, command_for, tidy_after_killed_runs, working_folder
from marvin_watch.successors.environment import among
from marvin_watch.successors.output import outcome_of
from marvin_watch.successors.repositories import repository_at
from marvin_watch.successors.run_folder import Exit
from marvin_watch.successors.runs import Runs
from marvin_watch.successors.start import opening
from marvin_watch.system import native
from marvin_watch.system.files import make_folder, real_path, signals_deferred
from marvin_watch.system.git import Git, GitFailed

FILE, FIRST_TEXT = "rehearsal.txt", "not yet\n"
# They could lead our commands, git or ferry back to the real project.
_LEAD_AWAY = (
    *(f"{ENV_PREFIX}*", "FERRYMAN_*", "PWD", "OLDPWD"),
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"),
)
# What decides whether a commit can be made, and may be set for the real repository alone.
_COMMIT_KEYS = (
    *("user.name", "user.email", "user.signingkey", "commit.gpgsign", "gpg.format"),
    *("gpg.program", "gpg.openpgp.program", "gpg.x509.program", "gpg.ssh.program", "gpg.ssh.defaultKeyCommand"),
)
_SECONDS_FOR_GIT = 60

LONGEST, MOST_DOLLARS, MOST_TOKENS = 3 * MINUTE, 1, 500_000
NOTICE = (
    "Each successor is now started once on a scratch repository. This spends a little of your allowance or money: "
    f"each is stopped after {format_duration(LONGEST)}, or once its CLI reports ${MOST_DOLLARS} or "
    f"{MOST_TOKENS:,} tokens."
)
_RETRIES_FOR = 10 * SECOND  # A CLI retries a refused login for minutes, but may also mend it with a fresh token.
_TASK = """
# Handoff: a rehearsal

This scratch repository will be deleted. It only shows the human that you could take over, so do just this:

{}
"""
_CONFIRM, _FINISH = "Run `marvin-watch beat`.", 'Run `marvin-watch done --summary "Rehearsed"`, and end your run.'
_WORK = (f"Replace the text of {FILE} with the word ready.", f"Run `git add {FILE}`, then `git commit -m Rehearse`.")


# A throwaway repository and project, and a successor turned towards it.


@contextmanager
def scratch_project(like: Path) -> Iterator[Project]:
    """It has one commit, and commits as the repository of the folder `like` would."""
    if not native.find_program("git", os.environ):
        raise MarvinError("A rehearsal needs git, which is not on the PATH.", "Install it.")
    with TemporaryDirectory(prefix="marvin-watch-", ignore_cleanup_errors=True) as folder, _variables_hidden():
        (root := real_path(folder) / "rehearsal").mkdir()
        (root / FILE).write_text(FIRST_TEXT, encoding="utf-8")
        git(root, "init", "--quiet")
        git(root, "add", "--force", FILE)
        author = ("-c", "user.name=marvin-watch", "-c", "user.email=rehearsal@localhost")
        git(root, *author, "commit", "--quiet", "--no-gpg-sign", "--message", "Begin the rehearsal")
        for key in _COMMIT_KEYS:
            with suppress(GitFailed):  # It is not set.
                git(root, "config", key, git(like, "config", "--get", key))
        # The user's own config may name a real shared folder, an arbiter or a check.
        (own := root.with_name("user")).mkdir(0o700)
        os.environ.update({STATE_VARIABLE: str(own), CONFIG_VARIABLE: str(own)})
        try:
            yield set_up(root, "rehearsal")[0]
        finally:
            del os.environ[STATE_VARIABLE], os.environ[CONFIG_VARIABLE]


def moved(successor: Successor, real: Project, scratch: Project) -> Successor:
    """Where its command names the project's folder or a file in it, it gets the scratch one or a copy."""
    folder = real_path(working_folder(real, successor))

    def word(text: str) -> str:
        flag, equals, value = text.partition("=") if text.startswith("-") else ("", "", text)
        if value and real_path(folder / value) in (folder, real.root):
            return f"{flag}{equals}{scratch.root}"
        if not os.path.isfile(file := Path(os.path.normpath(folder / value))):
            return text
        if file.is_relative_to(real.root) and not file.is_symlink():  # As a virtual environment's python is.
            (copy := scratch.root / "copied" / file.relative_to(real.root)).parent.mkdir(parents=True, exist_ok=True)
            file = Path(shutil.copy(file, copy))
        return f"{flag}{equals}{file}"

    # A bare program is looked for on the PATH, whatever files the folder has.
    program = [word(each) if os.path.dirname(each) else each for each in successor.command[:1]]
    changes = {
        "command": (*program, *map(word, successor.command[1:])),
        "args": tuple(map(word, successor.args)),
        "env": {name: value for name, value in successor.env.items() if not among(name, _LEAD_AWAY)},
    }
    return successor.model_copy(update=changes | {"cwd": None, "agent": None, "writable": ()})


def git(folder: Path, *words: str) -> str:
    return Git.careful(folder, time.monotonic() + _SECONDS_FOR_GIT).text(*words).strip()


@contextmanager
def _variables_hidden() -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if among(name, _LEAD_AWAY)}
    try:
        yield
    finally:
        os.environ.update(hidden)


class Rehearsal(NamedTuple):
    successor: str
    ok: bool
    signed_in: bool | None  # None if its run does not show.
    confirmed: bool
    edited: bool | None  # None, as is `committed`, where its access level does not allow it.
    committed: bool | None
    dollars: float | None
    tokens: int | None
    text: str
    remedy: str | None

    @property
    def finding(self) -> Finding:
        if not self.remedy:
            return ok(f"{self.successor}: {self.text}")
        return (warning if self.ok else fault)(f"{self.successor}: {self.text}", self.remedy)


class _Seen(NamedTuple):
    ending: Outcome
    answered: bool = False  # A model did.
    confirmed: bool = False
    edited: bool = False
    committed: bool = False
    spent: Spent = Spent()
    cut_short: str = ""  # Why we stopped it.
    signs: bool = False  # Its commits have to be signed.


def rehearse(project: Project, name: str | None = None, begin: Callable[[str], object] = str) -> Iterator[Rehearsal]:
    """That successor, or each in turn. `begin` is told a name as its turn comes."""
    settings = config_to_report(project, keep=False).settings
    names = [each.name for each in settings.successor]
    if name is not None and name not in names:
        raise UsageError(f"No successor is named {name!r}. The config has: {', '.join(names) or 'none'}.")
    for successor in settings.successor:
        if name in (None, successor.name):
            begin(successor.name)
            yield _rehearse(project, settings, successor)


def _rehearse(project: Project, settings: Settings, successor: Successor) -> Rehearsal:
    try:
        # A signal ends the run first, then takes effect once the scratch folder is gone.
        with signals_deferred() as signals, scratch_project(working_folder(project, successor)) as scratch:
            seen = _play(scratch, settings, moved(successor, project, scratch), signals)
    except (MarvinError, OSError) as error:
        seen = _Seen(Outcome(None, f"could not be started ({as_ours(error).cause.rstrip('.')})", misconfigured=True))
    return _judge(successor, seen)


def _play(scratch: Project, settings: Settings, successor: Successor, signals: list[int]) -> _Seen:
    runs, now, limit = Runs(scratch.home), time.time_ns(), min(LONGEST, successor.max_runtime or LONGEST)
    run = Run(successor.name, scratch.agent, now, run_id(now, "rehearsal"), new_token())
    make_folder((folder := runs.folder(run.id)).path)
    with writing(scratch, run.agent, run.token) as writer:
        writer.take_for_run(limit)
    command = command_for(scratch, settings, successor, run.agent, run.token, folder)
    steps = (_CONFIRM, *_WORK, _FINISH) if successor.may_edit else (_CONFIRM, _FINISH)
    prompt = opening(
        run.agent, scratch.name, limit, (), successor.access if successor.preset else None, push=successor.push
    )
    prompt += _TASK.format("\n".join(f"- {step}" for step in steps))
    try:
        runs.start(run, command, prompt, limit, dollars=MOST_DOLLARS)  # Its keeper holds it to the limit without us.
        ending, cut_short = _follow(runs, run, signals)
    finally:
        runs.stop(run.id)
        while not (process := runs.inspect(run, time.time_ns())).ending:
            time.sleep(0.05)
        runs.tidy()
        tidy_after_killed_runs(scratch, settings.model_copy(update={"successor": (successor,)}))
    edited = committed = False
    with suppress(OSError, GitFailed):
        edited = (scratch.root / FILE).read_bytes().strip() != FIRST_TEXT.strip().encode()
        committed = int(git(scratch.root, "rev-list", "--all", "--count", "--", FILE)) > 1
    ending, confirmed = ending or process.ending, load_local_term(scratch.home).confirmed
    signs = workspace.signs(repository_at(scratch.root, command.env))
    return _Seen(ending, process.usage.worked, confirmed, edited, committed, process.usage.spent, cut_short, signs)


def _follow(runs: Runs, run: Run, signals: list[int]) -> tuple[Outcome | None, str]:
    """Until it has ended, which gives how; or until it must be stopped, which gives why."""
    failing_since = 0
    while not signals:
        if (process := runs.inspect(run, now := time.time_ns())).ending:
            return process.ending, ""
        if why := _overspent(process):
            return None, why
        output = runs.output(run.id)
        death = output.ends_in_error and outcome_of(runs.folder(run.id), Exit(0), output, now).death
        failing_since = (failing_since or now) if death and death.cause in LASTING else 0
        if process.stalled or (failing_since and now - failing_since > _RETRIES_FOR):
            break
        time.sleep(0.1)
    return None, ""


def _overspent(process: Process) -> str:
    most = Spent(MOST_DOLLARS, MOST_TOKENS)
    for measure, spent, limit in zip(Spent._fields, process.usage.spent, most, strict=True):
        if spent and limit and spent >= limit:
            return f"was stopped at {format_amount(measure, spent)}"
    return ""


def _judge(successor: Successor, seen: _Seen) -> Rehearsal:
    cause, may_edit = seen.ending.death and seen.ending.death.cause, successor.may_edit
    known = seen.answered or seen.confirmed or cause in (Cause.USAGE_LIMIT, Cause.THROTTLED)
    signed_in = False if cause is Cause.AUTH else known or None
    steps = [(seen.confirmed, "confirmed", "confirm")]
    if may_edit:
        steps += [(seen.edited, "edited", "edit"), (seen.committed, "committed", "commit")]
    did, missed = [word for done, word, _ in steps if done], [word for done, _, word in steps if not done]
    words = {True: ["signed in"], False: ["not signed in"], None: []}[signed_in] + did
    if missed and signed_in is not False:
        words.append(f"did not {' or '.join(missed)}")
    sentences = [f"{', '.join(words)}."]
    if not may_edit:
        sentences.append("At `orchestrate` it may not edit or commit.")
    if amounts := [format_amount(measure, amount) for measure, amount in seen.spent._asdict().items() if amount]:
        sentences.append(f"It spent {' and '.join(amounts)}.")
    failed = bool(missed) or signed_in is False
    if failed:
        sentences += _account(seen)
    # A command of the user's own may be meant only to give orders.
    passes = not failed or (seen.confirmed and not successor.preset and not cause)
    edited, committed = (seen.edited, seen.committed) if may_edit else (None, None)
    text, remedy = " ".join(sentences), _remedy(successor, seen) if failed else None
    return Rehearsal(successor.name, passes, signed_in, seen.confirmed, edited, committed, *seen.spent, text, remedy)


def _account(seen: _Seen) -> Iterator[str]:
    ending = seen.ending
    if ending.death and ending.death.cause not in (Cause.AUTH, Cause.CAP, Cause.CRASHED):
        yield f"It stopped: {in_words(ending.death)}."
    elif how := seen.cut_short or ending.detail:
        yield f"It {how.replace('its max_runtime', 'the time allowed')}."
    if ending.denied:
        yield f"It was denied: {one_line('; '.join(ending.denied), 300)}."
    if said := one_line(ending.error or ending.last_reply, 300):
        yield f'It said: "{said}"'


def _remedy(successor: Successor, seen: _Seen) -> str:
    cause, cli = seen.ending.death and seen.ending.death.cause, cli_of(successor)
    if seen.ending.code is None and seen.ending.misconfigured:
        return "Mend that first; `marvin-watch doctor` checks its program."
    if cause is Cause.AUTH:
        keys = [name for name in (keys_in_shell(cli) if cli else []) if name not in map(str.upper, successor.pass_env)]
        other = "".join(f", or run: marvin-watch init --successor {successor.name} --pass-env {k}" for k in keys[:1])
        return f"Start {cli.name if cli else 'its program'} in a terminal and sign in{other or '.'}"
    if cause in (Cause.USAGE_LIMIT, Cause.THROTTLED):
        return "Rehearse again once the limit has reset."
    if seen.confirmed and seen.edited and seen.signs:
        return f"commit.gpgsign is on, and `marvin-watch doctor` tries a preset's signing. {SIGNING_REMEDY}"
    if seen.confirmed and seen.edited:
        return "See that `git commit` asks nothing here: it needs user.name and user.email."
    if seen.confirmed:
        return "If it is meant to work on the code, see what its own settings and `args` forbid."
    return "Start its program by hand to see that it works, and that it may run `marvin-watch beat`."
