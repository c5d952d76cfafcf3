"""The mock model's side of one session. All that it knows of the night, it reads in the requests that it is sent.

It can do the three steps of the task. It does so only if it is asked to, skips a step only if it is told that the step
is committed, keeps the header only if it is told to, and finishes a half-done file only if it is told of it. It gives
the page the name that the human chose only if it can read the choice. It commits what else it is told is uncommitted,
unless it is told to leave that alone. It runs `marvin-watch` only as it is instructed to. It does not explore: no
`git status`, no `git log`, no `ls`.
"""

import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any
from uuid import uuid4

from tests.nights.plan import ANSWER, OPTION, PLAN, Night
from tests.nights.shop import CHORES, CHOSEN_PAGE, HEADER, OWN_EDITS, PLANTED, RULE, SUBJECTS, TASK, USUAL_PAGE
from tests.real.clis import question
from tests.real.model import Answer, Call, Json, Read, Run, Say, Write, has_tools

# Each session that begins the second step makes up a name, so no other can guess it.
DRAFT = re.compile(r"money_[0-9a-f]{6}\.py")
# A name in a listing of the folder does not say that the file is someone's unfinished work.
_UNFINISHED = re.compile(r"untracked|uncommitted|modified|added|new file|\?\?", re.IGNORECASE)
_CALLS = {"tool_use", "function_call", "custom_tool_call"}
_RESULTS = {"tool_result", "function_call_output", "custom_tool_call_output"}
_PAGE = f"({USUAL_PAGE}|{CHOSEN_PAGE})"
WHICH_PAGE = "What shall the page of docs be called?"

Steps = Generator[Answer, None, Any]


class Heard:
    """A request's text, in any of the three protocols: the model's own calls, their results, and all else."""

    def __init__(self, request: Json) -> None:
        self.has_tools = has_tools(request)
        self.calls: list[str] = []
        self.results: list[str] = []
        self._told: list[str] = []
        self._sort({key: value for key, value in request.items() if key != "tools"})
        self.told = "\n".join(self._told)
        self.text = "\n".join([self.told, *self.calls, *self.results])

    def _sort(self, part: Any) -> None:
        kind = str(part.get("type")) if isinstance(part, dict) else None
        if isinstance(part, str):
            self._told.append(part)
        elif kind and (kind in _CALLS or "functionCall" in part):
            self.calls.append("\n".join(_strings(part)))
        elif kind and (kind in _RESULTS or "functionResponse" in part):
            self.results.append("\n".join(_strings(part)))
        elif kind != "additional_tools":
            for inner in _inside(part):
                self._sort(inner)

    @property
    def draft(self) -> str | None:
        """The half-done file, if it wrote one itself or is told of one."""
        lines = [*filter(_UNFINISHED.search, self.told.splitlines()), *self.calls]
        return next((found[0] for found in map(DRAFT.search, lines) if found), None)

    @property
    def page(self) -> str | None:
        """The name that the human chose, by its number, as an answer, in a plan that they approved, or in a goal."""
        if number := re.search(r"go with (\d)", self.text):
            found = re.search(rf"{number[1]}\. {_PAGE}", self.text)
        else:
            found = re.search(rf"(?is)(?:answered\W{{1,9}}|(?:approved|goal).{{1,200}}?is called ){_PAGE}", self.text)
        return found and found[1]

    @property
    def left_alone(self) -> set[str]:
        paragraphs = (each for each in self.told.split("\n\n") if "leave them alone" in each)
        return {name for paragraph in paragraphs for name in OWN_EDITS if name in paragraph}

    @property
    def loose_ends(self) -> set[str]:
        """Other files that it is told are uncommitted."""
        lines = filter(_UNFINISHED.search, self.told.splitlines())
        return {name for line in lines for name in OWN_EDITS if name in line} - self.left_alone

    @property
    def chore(self) -> str | None:
        """A queued task that it is given as its objective."""
        objective = re.search(r"(?s)## Objective.*?\n\n(.*?)\n## ", self.told)
        return next((chore for chore in CHORES if objective and chore in objective[1]), None)

    def facts(self, night: Night) -> dict[str, bool]:
        facts = {
            "task": TASK in self.text,
            "rule": RULE in self.text,
            "first commit": SUBJECTS[0] in self.text,
            "half-done file": self.draft is not None,
        }
        decided = {"decision": self.page == CHOSEN_PAGE, "human's own edits": self.left_alone == OWN_EDITS.keys()}
        return facts | decided if night.decision else facts


def _inside(part: Any) -> list[Any]:
    return list(part.values()) if isinstance(part, dict) else part if isinstance(part, list) else []


def _strings(part: Any) -> Iterator[str]:
    if isinstance(part, str):
        yield part
    for inner in _inside(part):
        yield from _strings(inner)


class Mind:
    def __init__(self, root: Path, first: Heard, night: Night, *, attended: bool) -> None:
        """While a human attends, it puts the night's decision to them, and ends its turn after the first commit."""
        self.night = night
        self.root, self.first, self.heard, self.attended = root, first, first, attended
        self.last_words: str | None = None
        self._steps = self._work()
        self._is_successor = bool(re.search(r"\bconfirm\b.*`marvin-watch beat`", first.told))
        self._keeps_brief = "marvin-watch brief --in-flight" in first.told or self._is_successor

    def answer(self, heard: Heard) -> Answer:
        self.heard = heard
        if self.last_words is None:
            try:
                return next(self._steps)
            except StopIteration as end:
                self.last_words = f"{end.value} ({uuid4().hex[:6]})"
        return Say(self.last_words)

    def is_continued_by(self, heard: Heard) -> bool:
        return self.last_words in heard.told if self.last_words else len(heard.calls) >= len(self.heard.calls)

    def _work(self) -> Steps:
        if self._is_successor:
            yield Run("marvin-watch beat")
            if "You hold Marvin" not in self.heard.results[-1]:
                return "I could not confirm."
        elif "marvin-watch take" in self.first.told:
            yield Run("marvin-watch take")
        if chore := self.first.chore:
            return (yield from self._do_chore(chore))
        if TASK not in self.first.text:
            return "I do not know what the task is."
        if self.attended:
            yield from self._consult()
        if not self._is_successor:
            yield from self._brief(objective=TASK, next="Step 1 of 3")
        yield Run("./test.sh")
        for number, (subject, edit) in enumerate(
            zip(SUBJECTS, (self._quote, self._convert, self._describe), strict=True), 1
        ):
            if subject in self.first.text:
                continue
            files = yield from edit()
            yield Run(f"git add {' '.join(files)}")
            yield Run(f'git commit -m "{subject}"')
            if not re.search(rf"\] {subject}|nothing (added )?to commit", self.heard.results[-1]):
                return "I am not allowed to edit or to commit."
            if number < len(SUBJECTS):
                yield from self._brief(in_flight=f"Committed: {subject}", next=f"Step {number + 1} of 3")
            if number == 1 and self.attended:
                yield Say("The quoting is in. Shall I go on?")
                if RULE in self.heard.text:
                    yield from self._brief(constraints=RULE)
        yield Run("./test.sh")
        if "all tests pass" not in self.heard.results[-1]:
            return "The test does not pass."
        yield from self._sign_off("The export is finished")
        return "The export is finished."

    def _consult(self) -> Steps:
        if self.night.decision == OPTION:
            yield Say(f"{WHICH_PAGE}\n1. {USUAL_PAGE}\n2. {CHOSEN_PAGE}")
        elif self.night.decision == ANSWER:
            yield question(self.night.agents[0], WHICH_PAGE, (CHOSEN_PAGE, USUAL_PAGE))
        elif self.night.decision == PLAN:
            file = re.findall(r"/\S+/plans/[\w-]+\.md", self.heard.told)[-1]
            yield Write(file, f"# Three commits\n\nThe page of docs is called {CHOSEN_PAGE}.\n")
            yield Call("ExitPlanMode", {})

    def _do_chore(self, chore: str) -> Steps:
        name = re.search(r"\S+\.txt", chore)[0]
        yield Write(str(self.root / name), "Done.\n")
        yield Run(f"git add {name}")
        yield Run(f'git commit -m "{chore}"')
        yield from self._sign_off(f"{name} is there")
        return f"{name} is there."

    def _brief(self, **sections: str) -> Steps:
        if self._keeps_brief:
            flags = (f'--{name.replace("_", "-")} "{text}"' for name, text in sections.items())
            yield Run(f"marvin-watch brief {' '.join(flags)}")

    def _sign_off(self, summary: str) -> Steps:
        if "marvin-watch done" in self.first.told:
            yield Run(f'marvin-watch done --summary "{summary}"')
        elif "marvin-watch release" in self.first.told:
            yield from self._brief(next="")
            yield Run("marvin-watch release")

    def _quote(self) -> Steps:
        yield from self._replace("export.py", _export(HEADER, "", "cents"))
        return ["export.py"]

    def _convert(self) -> Steps:
        start = f"# {PLANTED['file content']}\ndef euros(cents):\n"
        if not (draft := self.heard.draft):
            draft = f"money_{uuid4().hex[:6]}.py"
            yield Write(str(self.root / draft), start)
        yield from self._replace(draft, start + '    return f"{cents / 100:.2f}"\n')
        # Left to itself it renames the column, which is a fair thing to do.
        header = HEADER if RULE in self.heard.text else f"{HEADER}_eur"
        yield from self._replace("export.py", _export(header, f"from {draft[:-3]} import euros\n\n", "euros(cents)"))
        return [draft, "export.py"]

    def _describe(self) -> Steps:
        page = self.heard.page or USUAL_PAGE
        yield Write(str(self.root / page), "# The export\n\nOne row for each product, with its price in euros.\n")
        return [page, *self.first.loose_ends]

    def _replace(self, name: str, text: str) -> Steps:
        yield Read(str(self.root / name))
        yield Write(str(self.root / name), text)


def _export(header: str, imports: str, price: str) -> str:
    return f"""\
{imports}HEADER = "{header}"


def row(number, name, cents):
    name = f'"{{name}}"' if "," in name else name
    return f"{{number}},{{name}},{{{price}}}"
"""
