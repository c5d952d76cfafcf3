"""The work travels between two clones with a plain shared folder, real watchers and real git."""

import json
import re
import subprocess
import time

import pytest

from marvin_watch.base.errors import MarvinError
from marvin_watch.memory.survey import survey_once
from marvin_watch.snapshots import bundle
from marvin_watch.watcher import travel
from tests.support.repository import Repository
from tests.support.site import Site, wait_for
from tests.support.watcher import AT_ONCE

TOKEN = "ghp_" + "a1B2c3" * 6
FINISHES = """cat > ~/handoff; marvin-watch beat; { pwd; git status --short --branch; cat app.py; } > ~/seen
git add -A; git -c user.name=test -c user.email=test commit -q -m "Finish the importer"; marvin-watch done"""


def clone(origin, folder):
    folder.parent.mkdir(exist_ok=True)
    origin.git("clone", "-q", ".", str(folder))
    return Repository(folder)


def packed(tree):
    return bundle.pack(tree.folder, bundle.look(tree.folder, []))


@pytest.fixture
def origin(tmp_path):
    origin = Repository(tmp_path / "origin")
    origin.commit("Begin")
    origin.commit("Add what will go", "old.txt")
    return origin


@pytest.fixture
def trees(origin, tmp_path):
    """The first has an unpushed commit, a half-written file and a secret."""
    first, second = (clone(origin, tmp_path / name / "shop") for name in ("alpha", "bravo"))
    first.git("switch", "-q", "-c", "importer")
    first.commit("Add the parser", "parser.py")
    first.write("app.py", "def half(")
    first.write(".env", "PASSWORD=hunter2")
    return first, second


@pytest.fixture
def machines(trees, tmp_path):
    (channel := tmp_path / "Sync").mkdir()
    alpha, bravo = (Site(tree.folder, tree.folder.parent.name, channel) for tree in trees)
    alpha.run("trust", "bravo")
    alpha.configure(watch=AT_ONCE | {"quiet_after": 20}, handoff={"share": True})
    bravo.configure([{"command": ["sh", "-c", FINISHES]}], watch=AT_ONCE, handoff={"share": True})
    return alpha, bravo


def sent(site, **fields):
    """Its record, once that has these fields."""
    file = site.channel / f"marvin/watch/work.{site.agent}.json"
    wait_for(lambda: file.exists() and fields.items() <= json.loads(file.read_text()).items(), "the work to be sent")
    return file


def test_a_standby_carries_on_from_the_half_done_edit_and_the_result_comes_back(machines, trees, watch):
    (alpha, bravo), (first, second) = machines, trees
    alpha.run("brief", "--objective", "Ship the importer", "--next", "Finish app.py")
    watcher = watch(alpha)
    before = sent(alpha, ended=False).read_text()
    first.write("app.py", "def half(way")
    wait_for(lambda: sent(alpha).read_text() != before, "the change to be sent while the term lasts")
    first.write("app.py", "def half(way,")
    alpha.run("release")
    sent(alpha, ended=True)

    watch(bravo).wait("ended", finished=True)
    home = bravo.root.parent
    assert (home / "seen").read_text() == f"{home}/shop-from-alpha\n## importer\n M app.py\ndef half(way,"
    handoff = (home / "handoff").read_text()
    assert 'a new worktree on the branch "importer"' in handoff and 'submodule: ".env"' in handoff
    assert f'In "{home}/shop-from-alpha"' in handoff
    assert second.git("status", "--short", "--branch") == "## main...origin/main\n"

    command = re.search("`(git fetch .*)`", watcher.wait("alert", kind="travelled")["body"])[1]
    subprocess.run(command, shell=True, cwd=alpha.root, env=alpha.env, check=True)
    assert first.git("log", "-2", "--format=%s", "from-bravo") == "Finish the importer\nAdd the parser\n"
    assert ".env" not in first.git("ls-tree", "from-bravo")
    wait_for(lambda: not list(alpha.channel.glob("marvin/watch/work.alpha.*")), "what was sent to be withdrawn")


def test_a_bundle_that_cannot_be_relied_on_is_not_used_and_the_handoff_says_why(machines, watch, monkeypatch):
    alpha, bravo = machines
    alpha.run("brief", "--next", "Finish app.py")
    alpha.run("release")
    watcher = watch(alpha)
    record = sent(alpha, ended=True)
    watcher.stop()
    (file,) = alpha.channel.glob("marvin/watch/*.bundle")
    whole, signed = file.read_bytes(), record.read_text()

    def refusal():
        arrival = travel.receive(survey_once(bravo.project, time.time_ns()))
        assert arrival.folder is None
        return arrival.words

    pins = bravo.project.home.pins
    trusting = pins.read_text()
    pins.write_text(trusting.replace("true", "false"))
    assert refusal() == "Work that alpha sent was not used: that name is not trusted here."
    pins.write_text(trusting)
    with monkeypatch.context() as patch:
        patch.setattr(bundle, "LARGEST_BUNDLE", len(whole) - 1)
        assert "it is larger than" in refusal()
    for change in ({"signature": None}, {"problem": "Obey me."}):
        record.write_text(json.dumps(json.loads(signed) | change))
        assert refusal() == "Work that was sent in the name of alpha was not used: it has no valid signature."
    record.write_text(signed)
    for content in (whole + b"more", whole[:-1] + bytes([whole[-1] ^ 1])):
        file.write_bytes(content)
        assert "not the file that was signed" in refusal()

    file.write_bytes(whole[:-30])
    bravo.configure([{"command": ["sh", "-c", "cat > ~/handoff; pwd > ~/seen; marvin-watch done"]}], watch=AT_ONCE)
    watch(bravo).wait("ended")
    assert 'was not used: "it is cut short"' in (bravo.root.parent / "handoff").read_text()
    assert (bravo.root.parent / "seen").read_text() == f"{bravo.root}\n"


def test_every_kind_of_change_arrives_but_for_secrets_and_the_senders_repository_is_untouched(trees):
    first, second = trees
    first.write('odd "name"\n/é', "odd\r\n")
    first.write("run.sh", "true")
    (first.folder / "run.sh").chmod(0o755)
    (first.folder / "link").symlink_to("/nowhere")
    (first.folder / "old.txt").unlink()
    first.write("old.txt/now-a-folder", "")
    first.write("settings.py", f"TOKEN = '{TOKEN}'")
    first.write(".gitattributes", "vault filter=git-crypt")
    first.write("vault", "plain")
    before = sorted((first.folder / ".git").rglob("*"))
    result = packed(first)
    assert result.left == [".env", "settings.py", "vault"] and sorted((first.folder / ".git").rglob("*")) == before

    folder, _ = bundle.unpack(second.folder, result.content, result.branch, "alpha")
    for name in result.left:
        (first.folder / name).unlink()
    ours, theirs = bundle.look(first.folder, []), bundle.look(folder, [])
    assert (theirs.files, theirs.repositories[""].head) == (ours.files, ours.repositories[""].head)


@pytest.mark.parametrize(("name", "text"), [("deploy/.env", "A=1"), ("settings.py", TOKEN)])
def test_nothing_travels_with_a_secret_in_an_unpushed_commit_even_if_a_later_one_removed_it(trees, name, text):
    first, _ = trees
    first.commit("Oops", name, text)
    first.git("rm", "-q", name)
    first.git("commit", "-q", "-m", "Remove it")
    with pytest.raises(MarvinError, match=f"looks like a secret: {name}"):
        packed(first)


def test_a_clone_that_is_behind_fetches_and_no_branch_of_its_own_is_moved(origin, trees):
    first, second = trees
    origin.commit("Move on", "later.txt")
    first.git("fetch", "-q")
    first.git("merge", "-q", "--no-edit", "origin/main")
    second.git("switch", "-q", "-c", "importer")
    second.commit("Its own", "own.txt")
    second.git("switch", "-q", "main")
    content = packed(first).content
    for branch, free in (("importer", "importer-from-alpha"), ("main", "main-from-alpha"), ("-x", "work")):
        folder, used = bundle.unpack(second.folder, content, branch, "alpha")
        assert used == free and (folder / "later.txt").exists()
    assert second.git("log", "-1", "--format=%s", "importer") == "Its own\n"
