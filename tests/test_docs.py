import re
import shlex
import tomllib

import pytest

from marvin_watch import results
from marvin_watch.cli.commands import COMMANDS
from marvin_watch.cli.program import build_parser
from marvin_watch.policy.state import Kind
from marvin_watch.project.settings import Settings
from tests.support.generated import CHECKOUT, FILES

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"(?m)^#+ (.+)", target.read_text(encoding="utf-8"))
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("path", FILES)
def test_what_is_made_from_the_code_is_current(path):
    assert (CHECKOUT / path).read_text(encoding="utf-8") == FILES[path](), "run `make generated`"


def test_the_reference_has_every_field_and_every_kind_of_alert():
    page = (CHECKOUT / "docs/reference.md").read_text(encoding="utf-8")
    models = (results.Status, results.SuccessorStatus, results.Report, results.RunReport, results.Task)
    names = [*(name for model in models for name in model.model_fields), *Kind]
    assert [name for name in names if f"`{name}`" not in page] == []


@pytest.mark.parametrize("page", [PAGES[0], *PAGES[2:]], ids=lambda page: page.name)
def test_the_commands_that_a_page_shows_are_well_formed(page):
    text = page.read_text(encoding="utf-8")
    for line in re.findall(r"(?m)^(?: {4})?marvin-watch ([a-z-]+(?: .*)?)$", text):
        if (name := line.split()[0]) in COMMANDS:  # A line of prose can begin with the program's name too.
            build_parser(name).parse_args(shlex.split(line, comments=True))


def test_someone_with_one_agent_meets_no_word_of_ferryman():
    pages = [page for page in PAGES if page.parent.name != "contributing" and page.name != "CHANGELOG.md"]
    assert [page.name for page in pages if "ferry" in page.read_text(encoding="utf-8").lower()] == ["machines.md"]


def test_every_page_is_in_the_readmes_table():
    readme, *pages = PAGES
    text = readme.read_text(encoding="utf-8")
    assert [page.name for page in pages if f"]({page.relative_to(CHECKOUT).as_posix()}) |" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_config_samples_load(page):
    text = page.read_text(encoding="utf-8")
    assert [link for link in re.findall(r"\]\(([\w./#-]+)\)", text) if not leads_somewhere(page, link)] == []
    for sample in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        Settings(**tomllib.loads(sample))
