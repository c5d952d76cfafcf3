import re
import tomllib

import pytest

from marvin_watch.cli.commands import COMMANDS
from marvin_watch.project.settings import Settings
from tests.support.generated import CHECKOUT, FILES

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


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


def test_every_command_is_in_the_manual():
    page = (CHECKOUT / "docs/commands.md").read_text(encoding="utf-8")
    assert [name for name in COMMANDS if not re.search(rf"`{name}[ `]", page)] == []


def test_every_page_is_in_the_readmes_table():
    readme, *pages = PAGES
    assert [page.name for page in pages if f"](docs/{page.name}) |" not in readme.read_text(encoding="utf-8")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_config_samples_load(page):
    text = page.read_text(encoding="utf-8")
    assert [link for link in re.findall(r"\]\(([\w./#-]+)\)", text) if not leads_somewhere(page, link)] == []
    for sample in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        Settings(**tomllib.loads(sample))
