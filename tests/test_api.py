import os
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

import marvin_watch
from marvin_watch import Marvin, MarvinError, Refused, UsageError
from tests.support.generated import CHECKOUT

PAGE = (CHECKOUT / "docs/api.md").read_text(encoding="utf-8")


def python(site, code):
    done = subprocess.run([sys.executable, "-c", code], cwd=site.root, env=site.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_example_in_the_manual(site):
    example = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    assert python(site, example).splitlines()[-1].startswith("released 20")
    assert "CSV first" in python(site, example)
    site.run("take")
    assert "Stopping: Another run of alpha is in charge" in python(site, example)


def test_all_that_is_public_is_in_the_manual():
    names = [name for name in (*marvin_watch.__all__, *vars(Marvin)) if not name.startswith("_")]
    assert [name for name in names if not re.search(rf"`(Marvin\.)?{name}[`(]", PAGE)] == []


def test_importing_the_package_loads_nothing_else(site):
    code = "import sys; before = set(sys.modules); import marvin_watch; print(*set(sys.modules) - before)"
    assert python(site, code).split() == ["marvin_watch"]


@pytest.mark.parametrize(
    ("error", "cause"),
    [(RuntimeError(), "crashed"), (SystemExit(1), "crashed"), (SystemExit(0), None), (KeyboardInterrupt(), None)],
)
def test_how_holding_ends(site, error, cause):
    marvin = Marvin.open(site.root)
    with pytest.raises(type(error)), marvin.holding():
        assert marvin.status().state == "alive"
        raise error
    assert (marvin.status().state, marvin.status().cause) == ("gone" if cause else "released", cause)


def test_a_term_is_one_objects_and_its_childrens(site):
    first, second = Marvin.open(site.root), Marvin.open(site.root)
    first.brief(objective="Ship")
    with first.holding():
        site.run("beat", code=3)
        site.run("beat", **first.environment())
        with pytest.raises(Refused), second.holding():
            pass
        second.take(force=True)
        with pytest.raises(Refused, match="no longer in charge"):
            first.beat()
    assert second.status().state == "alive"


def undeclared(value):
    if isinstance(value, tuple):
        return [name for each in value for name in undeclared(each)]
    if not hasattr(value, "model_extra"):
        return []
    return [*value.model_extra, *undeclared(tuple(each for _, each in value))]


def test_results_are_the_json_frozen_and_with_datetimes(site, watch):
    site.configure([{"name": "spare", "command": [sys.executable]}])
    marvin, began = Marvin.open(os.fspath(site.root)), datetime.now(UTC)
    marvin.brief(objective="Ship")
    assert marvin.beat(timedelta(days=2)).excused_for == timedelta(hours=4)
    until = marvin.pause("2h").paused_until
    watch(site)
    status = marvin.status()
    assert began < status.last_heard < datetime.now(UTC)
    assert abs(status.paused_until - until) < timedelta(milliseconds=1)
    assert status.model_dump().keys() == site.json("status").keys()
    assert (status.successors[0].name, status.watchers[0].name) == ("spare", "alpha")
    assert undeclared(status) == [], "declare these in results.py"
    with pytest.raises(ValueError, match="frozen"):
        status.state = "gone"
    assert marvin.unpause().paused_until is None
    assert marvin.ack().incidents == 0
    history = marvin.history(began)
    assert history.model_dump().keys() == site.json("history").keys()
    assert abs(history.since - began) < timedelta(seconds=5)


@pytest.mark.parametrize(
    "call",
    [
        lambda marvin: marvin.brief(),
        lambda marvin: marvin.brief(nxet="x"),
        lambda marvin: marvin.brief(next=["x"]),
        lambda marvin: marvin.beat("soon"),
        lambda marvin: marvin.pause(-1),
        lambda marvin: marvin.take("released"),
        lambda marvin: marvin.release("x" * 1001),
        lambda marvin: marvin.handoff(10),
        lambda marvin: marvin.history(0),
    ],
)
def test_a_wrong_argument_writes_nothing(site, call):
    with pytest.raises(UsageError):
        call(Marvin.open(site.root))
    assert not list(site.channel.glob("marvin/*"))


def test_a_bare_channel_is_only_read(site, tmp_path):
    site.run("brief", "--objective", "Ship")
    marvin = Marvin.open_channel(site.channel)
    assert "Ship" in marvin.handoff()
    assert marvin.status().holder == "alpha"
    with pytest.raises(UsageError, match="only be read"):
        marvin.beat()
    with pytest.raises(MarvinError, match="No project"):
        Marvin.open(tmp_path)
