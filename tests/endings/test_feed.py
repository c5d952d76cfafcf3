import os
import random

import pytest

from marvin_watch.agents.feed import Feed


def texts(lines):
    return [line.text for line in lines]


@pytest.mark.parametrize("seed", range(20))
def test_each_line_is_given_once_however_a_log_is_written_and_renamed(tmp_path, seed):
    chance, log, older = random.Random(seed), tmp_path / "log", tmp_path / "log.1"
    lines = [f"line {number} {'é' * chance.randrange(30)}" for number in range(200)]
    content = "".join(f"{line}\n" for line in lines).encode()
    feed, seen = Feed(log, is_output=True, older=older), []
    while content:
        for may_rename in (True, False):
            size = chance.randrange(1, 90)
            with open(log, "ab") as file:
                file.write(content[:size])
            content = content[size:]
            if may_rename and chance.random() < 0.3:
                log.replace(older)
                seen += texts(feed.read()) if chance.random() < 0.5 else []
        seen += texts(feed.read())
    assert seen == lines


def test_a_limit_leaves_out_the_middle_and_gives_no_half_line(tmp_path):
    (tmp_path / "log.1").write_text("".join(f"{number:09}\n" for number in range(50)))
    (tmp_path / "log").write_text("000000050\n000000051\nhalf")
    feed = Feed(tmp_path / "log", older=tmp_path / "log.1")
    assert list(map(int, texts(feed.read(first=25, last=39)))) == [0, 1, 49, 50, 51]
    assert feed.skipped and feed.unfinished.text == "half"


def test_another_feed_goes_on_from_the_offset_and_a_file_that_shrank_is_read_anew(tmp_path):
    (log := tmp_path / "log").write_text("one\ntw")
    assert texts((feed := Feed(log)).read()) == ["one"]
    log.write_text("one\ntwo\n")
    assert texts((feed := Feed(log, offset=feed.offset)).read()) == ["two"]
    log.write_text("new\n")
    assert texts(feed.read()) == ["new"] and feed.restarted


def test_a_line_with_no_date_has_that_of_the_one_before(tmp_path):
    (tmp_path / "log").write_text('{}\n{"timestamp": "1970-01-01T00:00:02Z"}\nwords\n')
    assert [line.at for line in Feed(tmp_path / "log").read()] == [0, 2 * 10**9, 2 * 10**9]


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: None])
def test_what_is_no_file_gives_a_problem_and_no_line(tmp_path, make):
    make(tmp_path / "log")
    feed = Feed(tmp_path / "log")
    assert not list(feed.read()) and feed.problem
