import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from marvin_watch.base.text import one_line, plain


def test_ordinary_text_in_any_script_is_left_alone():
    text = "Zürich\t20 €\n請確認 👩\u200d💻"
    assert plain(text) == text


def test_escapes_and_overrides_are_shown_as_damage():
    assert plain("a\x1b[2Jb\u202ec\udc80\r\nd\u2028e") == "a\ufffd[2Jb\ufffdc\ufffd\nd\ne"


def test_colours_are_dropped():
    assert plain("\x1b[1;32mpassed\x1b[0m") == "passed"


@given(st.text(st.characters(codec=None) | st.characters(max_codepoint=0xA0)))
def test_nothing_is_left_that_a_terminal_obeys(text):
    assert {c for c in plain(text) if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp")} <= {"\n", "\t"}


def test_one_line_marks_its_cut():
    assert one_line("one\n two\tthree", 10) == "one two t…"
