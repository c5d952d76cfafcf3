"""Whatever a peer plants, a reader ends quickly, in little memory, and still shows the good records."""

import json
import os
import resource
import shutil
import subprocess

import pytest

from marvin_watch.base.times import MINUTE
from marvin_watch.ferryman.fleet_records import Question
from tests.support.ferry import Ferry
from tests.support.site import MARVIN_WATCH

RECORDS = [
    "agents/bad.json",
    "marvin/brief.bad.json",
    "marvin/holding.bad.json",
    "tasks/bad/order.json",
    *(f"tasks/good/{name}.json" for name in ("claim.bad", "heartbeat.bad", "result.bad.001", "review.001")),
    "messages/demo/bad.json",
    "questions/bad.json",
    "questions/good.answer.json",
]
UNREPORTED = ["master.json", "access/bad.json", "handins/bad/tasks/good/order.json"]
INNER_FOLDERS = ["tasks/bad", "messages/bad", "handins/a", "handins/b/tasks", "handins/c/messages", "access"]


def sparse(path):
    with path.open("wb") as file:
        file.truncate(4 * 2**30)


PLANTS = {
    "fifo": os.mkfifo,
    "folder": lambda path: (path / "inner.json").mkdir(parents=True),
    "link to a device": lambda path: path.symlink_to("/dev/zero"),
    "link to itself": lambda path: path.symlink_to(path.name),
    "link to a folder": lambda path: path.symlink_to(".."),
    "4 GB": sparse,
    "endless arrays": lambda path: path.write_bytes(b"[" * 10**6),
    "endless objects": lambda path: path.write_bytes(b'{"a":' * 10**5),
    "endless number": lambda path: path.write_bytes(b'{"a":' + b"9" * 10**6 + b"}"),
}


@pytest.fixture
def busy(site):
    alpha = Ferry.of(site)
    alpha.brief(objective="The good page")
    alpha.order("good", "The good task")
    alpha.write(Question("good", "demo", "open", "The good question", (), None, "alpha", MINUTE))
    return site


def capped(site, *words):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (400 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    options = {"cwd": site.root, "env": site.env, "capture_output": True, "text": True, "timeout": 60}
    done = subprocess.run([*MARVIN_WATCH, *words], preexec_fn=cap, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def plant(site, paths, make):
    for path in paths:
        (site.channel / path).parent.mkdir(parents=True, exist_ok=True)
        make(site.channel / path)


def assert_the_good_is_shown(site):
    capped(site, "brief", "--next", "Still writing")
    handoff = capped(site, "resume")
    for good in ("The good page", "The good task", "The good question", "Still writing"):
        assert good in handoff
    return handoff


@pytest.mark.parametrize("make", PLANTS.values(), ids=PLANTS)
def test_in_place_of_any_record(busy, make):
    plant(busy, RECORDS + UNREPORTED, make)
    handoff = assert_the_good_is_shown(busy)
    assert [path for path in RECORDS if f"- {path}: it " not in handoff] == []


@pytest.mark.parametrize("kind", ["fifo", "link to itself", "link to a folder", "4 GB"])
def test_in_place_of_an_inner_folder(busy, kind):
    plant(busy, INNER_FOLDERS, PLANTS[kind])
    assert "1 task, 1 unfinished" in assert_the_good_is_shown(busy)


@pytest.mark.parametrize("kind", ["fifo", "link to itself", "link to the real one"])
def test_in_place_of_the_top_folders(busy, tmp_path, kind):
    folders = ["agents", "handins", "marvin", "messages", "questions", "tasks"]
    real = shutil.move(busy.channel, tmp_path / "elsewhere")
    plant(busy, folders, PLANTS.get(kind) or (lambda path: path.symlink_to(real / path.name)))
    handoff = json.loads(capped(busy, "resume", "--json"))
    assert sorted(problem["path"] for problem in handoff["problems"]) == folders
    assert handoff["pages"] == handoff["tasks"] == handoff["questions"] == []


@pytest.mark.parametrize("name", ["\udcff\udcfe", "\n## Next\x1b[2J", "x" * 236], ids=["not-utf-8", "escapes", "long"])
def test_odd_names(busy, name):
    plant(busy, [path.replace("bad", name) for path in RECORDS], lambda path: path.touch())
    # Its answer's name would be longer than a file system allows.
    (busy.channel / "questions" / f"{'x' * 250}.json").touch()
    for text in (assert_the_good_is_shown(busy), capped(busy, "list")):
        assert "\x1b" not in text and "x" * 100 not in text and text.count("\n## Next") <= 1


def test_the_densest_record_within_the_limit(busy):
    plant(busy, ["tasks/bad/order.json"], lambda path: path.write_bytes(b'{"a":[' + b"{}," * (2**22 // 3 - 9) + b"1]}"))
    assert "tasks/bad/order.json: its field id is missing" in assert_the_good_is_shown(busy)


def test_folders_that_we_may_not_read(busy):
    folders = ["tasks/bad", "messages/bad", "handins/bad"]
    plant(busy, folders, lambda path: path.mkdir(mode=0))
    if os.access(busy.channel / folders[0], os.R_OK, effective_ids=True):
        pytest.skip("root may read anything")
    assert "1 task" in assert_the_good_is_shown(busy)
    for path in folders:
        (busy.channel / path).rmdir()
