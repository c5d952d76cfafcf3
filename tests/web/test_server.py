"""The real server, over HTTP. tests/real/test_web.py has the browser."""

import html
import json
import re
import shutil
import subprocess
import sys
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from marvin_watch import Marvin
from marvin_watch.web.night import night_of
from tests.support.site import Site, wait_for
from tests.support.watcher import AT_ONCE, died_long_ago, is_running, starts, successor
from tests.support.web import Past, a_night, log_of, serving, sh

HOSTILE = '<script>alert(1)</script><img src="x">{{ 7*7 }}'


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("web") / "shop")
    a_night(site, last_reply=HOSTILE)
    return site


@pytest.fixture(scope="module")
def web(shop):
    with serving(shop, "--allow-host", "https://Laptop.example.org/") as served:
        yield served


@pytest.fixture(scope="module")
def cookie(web):
    return web.ask(f"/?token={web.token}", Authorization=None).headers["set-cookie"].partition(";")[0]


def samples(web):
    families = text_string_to_metric_families(web.ask("/metrics").text)
    return {(each.name, *sorted(each.labels.values())): each.value for family in families for each in family.samples}


def test_the_token_in_the_address_becomes_a_cookie(web, cookie):
    answer = web.ask(f"/p/shop?since=7d&token={web.token}", Authorization=None, X_Forwarded_Proto="https")
    assert (answer.status, answer.headers["location"]) == (303, "/p/shop?since=7d")
    assert {"HttpOnly", "SameSite=lax", "Secure"} <= set(answer.headers["set-cookie"].split("; "))
    page = web.ask("/", Authorization=None, Cookie=cookie)
    assert page.status == 200 and web.token not in page.text
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert web.ask(f"//example.org/?token={web.token}", Authorization=None).headers["location"] == "/example.org/"


@pytest.mark.parametrize(
    "path", ["/", "/metrics", "/p/shop/handoff", "/p/shop/report.json", "/static/page.js", "/?token=%C3%A9", "/nowhere"]
)
def test_nothing_is_shown_without_the_token(web, path):
    answer = web.ask(path, Authorization=None, Accept="text/html")
    assert answer.status == 401 and "shop" not in answer.text


def test_a_refused_request_changes_nothing(web, shop, cookie):
    marvin, by_cookie = Marvin.open(shop.root), {"Authorization": None, "Cookie": cookie}
    refusals = [
        (401, {"Authorization": None}),
        (401, {"Authorization": "Bearer "}),
        (401, {"Authorization": f"Bearer {web.token[:-1]}"}),
        (401, by_cookie | {"Cookie": cookie + "x", "Origin": web.origin}),
        (400, {"Host": "example.org"}),
        (400, {"Host": "localhost.example.org"}),
        (400, {"Host": "localhost:1@example.org"}),
        (403, {"Origin": "https://example.org"}),
        (403, by_cookie),
        (403, by_cookie | {"Origin": "null"}),
        (403, by_cookie | {"Origin": "http://127.0.0.1:1"}),
        (403, by_cookie | {"Host": "laptop.example.org", "Origin": "https://laptop.example.org:8443"}),
    ]
    for status, headers in refusals:
        assert web.ask("/p/shop/pause", {}, **headers).status == status, headers
        assert web.ask("/p/shop/tell", {"text": "No"}, **headers).status == status, headers
    assert web.ask(f"/p/shop/pause?token={web.token}", {}, Authorization=None).status == 401
    assert web.ask("/p/shop/pause").status == 405
    assert web.ask("/p/shop/pause", {"duration": "soon"}).status == 400
    assert web.ask("/p/shop/pause", b"{}", **{"Content-Type": "application/json"}).status == 415
    assert web.ask("/p/shop/tell", b"", Content_Length=str(2**40)).status == 413
    assert web.ask("/p/shop/tell", iter([b"text=", b"x" * 40_000])).status == 413
    assert web.ask("/p/shop/tell", b"text=%ff").status == 400
    assert web.ask("/p/shop/tell", {"text": "x" * 5000}).status == 400
    assert web.ask("/" + "x" * 3000).status == 414
    assert not marvin.status().paused and not marvin.told()

    # Directly, behind a proxy that keeps the outside name, and behind one that does not.
    outside = {"Origin": "https://laptop.example.org"}
    for headers in ({"Origin": web.origin}, outside | {"Host": "laptop.example.org"}, outside):
        assert web.ask("/p/shop/pause", {"duration": "1h"}, **by_cookie, **headers).status == 200
        assert marvin.status().paused
        web.ask("/p/shop/unpause", {})
        assert not marvin.status().paused


def test_the_night_in_order_and_an_agents_text_as_text(web):
    page = web.ask("/").text.partition("<main>")[2]
    order = [
        "work is finished",
        "Waiting on you",
        "$4.52+",
        "stood still for 48m",
        "1 run reported no price",
        "&lt;script&gt;",
        "Add JSON export",
    ]
    assert sorted(order, key=page.index) == order
    assert "<script" not in page and "<img" not in page and "{{ 7*7 }}" in page
    assert page.count('class="death" x=') == 2 and page.count('<circle class="commit"') == 7
    assert "Let customers export" in web.ask("/p/shop/handoff").text
    assert json.loads(web.ask("/p/shop/report.json?since=1m").text)["finished"]
    wrong = ["/p/other", "/p/shop/runs/1-gone", "/p/shop/runs/..%2Fconfig.toml", "/static/../app.py", "/?since=never"]
    assert [web.ask(path).status for path in wrong] == [404, 404, 404, 404, 400]
    metrics = samples(web)
    assert (metrics["marvin_watch_state", "released", "shop"], metrics["marvin_watch_day_dollars", "shop"]) == (1, 4.52)


def test_the_story_counts_each_death_once_and_an_unfinished_release_as_lost_time(site):
    past = Past(site, minutes_ago=300)
    for state, minutes in (("alive", 20), ("late", 10), ("blind", 10), ("gone", 10), ("blind", 10), ("gone", 10)):
        past.state(state, minutes)
    past.run("spare", 30, finished=False, progress=False)
    past.state("released", 60)
    past.state("alive", 5)
    past.state("released")
    past.save()
    night = night_of(Marvin.open(site.root).report())
    assert [(each.who, each.what) for each in night.story if each.kind == "held"] == [
        ("alpha", "fell silent"),
        ("spare", "made no progress"),
        ("alpha", ""),
    ]
    assert (night.deaths, night.stood, [lane.name for lane in night.lanes]) == (
        1,
        timedelta(minutes=80),
        ["alpha", "spare"],
    )


def test_tell_ack_and_stop_reach_a_real_watcher(site, watch):
    site.configure([successor("works")], watch=AT_ONCE)
    died_long_ago(site)
    watcher, marvin = watch(site), Marvin.open(site.root)
    with serving(site) as web:
        watcher.wait("confirmed")
        wait_for(lambda: "Follow the log" in web.ask("/").text, "the run on the page")
        assert web.ask("/p/shop/tell", {"text": "Leave billing\r\nalone, é"}).status == 200
        assert [said.text for said in marvin.told()] == ["Leave billing\nalone, é"]
        assert "Stopped stand-in" in web.ask("/p/shop/stop", {}).text
        assert marvin.status().paused and not is_running(starts(site)[0]["pid"])
        site.configure(watch=AT_ONCE)
        watcher.wait("reloaded")
        marvin.take(force=True)
        marvin.release("crashed")
        web.ask("/p/shop/unpause", {})
        wait_for(lambda: "stop the reminders" in web.ask("/").text, "the incident on the page")
        assert "Acknowledged" in web.ask("/p/shop/ack", {}).text
        assert "stop the reminders" not in web.ask("/").text


def test_a_diff_is_text_with_counts_and_pages_and_no_secret(site):
    sh(site, "git init -q; seq 20 > old; echo a > link; echo a > run; echo a > gone; git add old link run gone")
    sh(site, "git commit -qm First")
    past, key = Past(site, minutes_ago=60), "ghp_" + "a1B2" * 9
    (site.root.parent / "hostile").write_text(f"{HOSTILE}\ndiff --git a/x b/x\n@@ -1 +1 @@\n++ {key}")
    odd = "mv old new; ln -sf run link; chmod +x run; rm gone; printf '\\0' > image; echo PIN=4711 > .env"
    past.run("spare", 5, script=f"{odd}; cp ../hostile '<b>\nodd\"'")
    past.run("spare", 5, script="seq -f 'row %g' 7000 > wide")
    past.save()
    assert [(each.path, each.how, each.added, each.removed) for each in Marvin.open(site.root).changes().files] == [
        (".env", "added", 1, 0),
        ('<b>\nodd"', "added", 4, 0),
        ("gone", "deleted", 0, 1),
        ("image", "added", None, None),
        ("link", "changed", 1, 1),
        ("new", "renamed", 0, 0),
        ("run", "changed", 0, 0),
        ("wide", "added", 7000, 0),
    ]
    with serving(site) as web:
        first, second = (web.ask(f"/p/shop/diff?page={number}").text.partition("<main>")[2] for number in (1, 2))
        assert "+7,006" in first and "Page 1 of 2, cut at 5,000 lines" in first and "continued" in second
        assert re.findall(r">row (\d+)<", first + second) == [str(number) for number in range(1, 7001)]
        assert HOSTILE in html.unescape(first)
        assert not any(leak in first for leak in ("<script", "<img", "<b>\n", key, "PIN="))
        assert "row 1" not in web.ask(f"/p/shop/diff?run={past.runs[0]}").text
        assert [web.ask(f"/p/shop/diff?{query}").status for query in ("run=other", "page=x", "page=9")] == [
            404,
            400,
            200,
        ]

        # An undo is done only as it was shown, so a second one does not take the first back.
        form = {"plan": re.search(r'name="plan" value="(\w+)"', web.ask("/p/shop/undo").text)[1]}
        assert [web.ask("/p/shop/undo", each).status for each in ({}, {"plan": "0"}, form, form)] == [
            400,
            400,
            200,
            400,
        ]
        assert sh(site, "git status --porcelain") == "" and "Take the undo back" in web.ask("/").text


def test_what_a_refused_form_held_is_given_back_and_every_message_can_be_read(site):
    with serving(site) as web:
        long = HOSTILE * 200
        assert long in html.unescape(web.ask("/p/shop/tell", {"text": long, "once": "1"}, Accept="text/html").text)
        for number in (1, 2, 2, 3, 4, 5):
            assert "Not delivered yet" in web.ask("/p/shop/tell", {"text": f"Word {number}", "once": "1"}).text
        assert re.findall(r"Word (\d)", web.ask("/").text.partition("Tell the agent")[2]) == list("54321")


def test_what_an_earlier_release_stored_of_a_run_is_masked(site):
    past = Past(site, minutes_ago=60)
    past.run("spare", 5, ["Use ghp_" + "a1B2" * 9], masked=None)
    past.save()
    assert Marvin.open(site.root).report().runs[0].commits[0].subject == "Use [masked]"


def test_a_log_is_paged_without_a_gap_or_a_repeat(site):
    folder = log_of(site, "1-spare", "".join(f"{number} {'x' * 999}\n" for number in range(3000, 6000)))
    folder.older_log.write_text("".join(f"{number} {'x' * 999}\n" for number in range(3000)))
    marvin = Marvin.open(site.root)
    backwards, forwards = [marvin.log_page(most=2500)], [marvin.log_page(most=2500, start=0)]
    while backwards[0].earlier is not None:
        backwards.insert(0, marvin.log_page(most=2500, before=backwards[0].earlier))
    while forwards[-1].later is not None:
        forwards.append(marvin.log_page(most=2500, start=forwards[-1].later))
    entries = [entry for page in backwards for entry in page.entries]
    assert entries == [entry for page in forwards for entry in page.entries]
    assert [int(entry.text.split()[0]) for entry in entries] == list(range(6000))


def test_an_entry_keeps_its_place_and_time_when_its_log_is_full(site, watch):
    script = "cat >/dev/null; marvin-watch beat >/dev/null; seq -f '%0999g' 9500; marvin-watch done >/dev/null"
    site.configure([{"name": "spare", "command": ["sh", "-c", script]}], watch=AT_ONCE)
    died_long_ago(site)
    watch(site).wait("ended")
    first = Marvin.open(site.root).log_page(start=0, most=5000)
    assert first.dropped and first.earlier is None and first.entries[4400:]
    assert all(entry.place == 1000 * (int(entry.text) - 1) and entry.at for entry in first.entries)


def test_a_successor_that_the_budget_holds_back_is_not_called_ready(site, watch):
    site.configure([{"name": "spare", "command": ["false"]}], watch=AT_ONCE, launch={"max_per_hour": 1, "backoff": 1})
    died_long_ago(site)
    watch(site).wait("alert", kind="exhausted")
    with serving(site) as web:
        page = web.ask("/").text
    assert "is ready" not in page and re.search(r"waits until [\d:]+: the launch budget is spent", page)
    assert all("The launch budget is spent" in text for text in (page, site.json("status")["next_step"]))


def test_a_broken_project_leaves_the_others_and_a_kept_token_lasts(site, tmp_path):
    twin, file = Site(tmp_path / "other/shop"), tmp_path / "token"
    with serving(site, site.root, twin.root, site.root, "--token-file", file) as web:
        assert web.ask("/").text.count("Nothing has happened yet") == 2
        twin.project.home.database.write_text("not a database")
        page = web.ask("/").text
        assert page.index("cannot be read") < page.index("Nothing has happened yet")
        assert "cannot be read" in web.ask("/p/shop-2").text
        metrics = samples(web)
        assert (metrics["marvin_watch_up", "shop"], metrics["marvin_watch_up", "shop-2"]) == (1, 0)
        assert ("marvin_watch_day_dollars", "shop") not in metrics
        shutil.rmtree(twin.root)
        assert web.ask("/p/shop-2/pause", {}).status == 503 and not twin.root.exists()
        assert "--port" in site.run("web", "--port", web.port, code=1).stderr
    assert (file.read_text().strip(), file.stat().st_mode & 0o777) == (web.token, 0o600)
    assert web.process.returncode == 0
    file.write_text("short")
    assert "holds no token" in site.run("web", "--token-file", file, code=1).stderr


def test_the_watcher_imports_none_of_it():
    code = "import sys, marvin_watch.cli.main, marvin_watch.cli.commands.watch; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "marvin_watch.watcher.engine" in loaded
    heavy = ("marvin_watch.web", "starlette", "hypercorn", "jinja2", "prometheus_client")
    assert [name for name in loaded if name.startswith(heavy)] == []
