import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from marvin_watch.base.secrets import MASK, holds_key, masked, masked_widely
from tests.handoff import secret_samples as made
from tests.support.site import DATA

SAMPLES = json.loads((DATA / "agent-samples/masking.json").read_text(encoding="utf-8"))
PLANTED = [
    *((place, word) for place in made.FOR_ANY_WORD for word in [*made.MADE_UP, "correcthorse"]),
    *((place, word) for place in made.FOR_MADE_UP_WORDS for word in made.MADE_UP),
    *((place, key) for place in ("§", "use (§), then") for key in made.TOKENS),
    *(("use § now", key) for key in made.OTHER_SHAPES),
    *made.OTHER_PLACES,
]


def test_the_samples_come_out_right():
    assert [each for each in SAMPLES["secrets"] if each["secret"] in masked(each["text"])] == []
    assert [text for text in SAMPLES["harmless"] if masked(text) != text] == []


@pytest.mark.parametrize("around", ["{}", "First this.\n{}\nThen that."])
def test_a_secret_goes_and_the_words_around_it_stay(around):
    results = [(place, masked(around.format(place.replace("§", secret)))) for place, secret in PLANTED]
    assert [result for place, result in results if result != around.format(place.replace("§", MASK))] == []


def test_what_only_looks_like_a_secret_stays():
    assert [masked(text) for text in made.HARMLESS if masked(text) != text] == []


@given(st.lists(st.sampled_from([place.replace("§", secret) for place, secret in PLANTED] + made.HARMLESS), max_size=8))
def test_masking_again_changes_nothing(lines):
    once = masked("\n".join(lines))
    assert masked(once) == once


def test_an_alert_also_loses_random_words_but_no_commit_or_path():
    assert masked_widely(f"try {made.RANDOM} or {made.HEX}, DB_PASS=word") == f"try {MASK} or {MASK}, DB_PASS={MASK}"
    kept = "Revert 2bafbead94b59d98999129f597b0ca029c1d2caa in src/main/java/com/Example2/ProxyFactoryBeanV2Test.java"
    assert masked_widely(kept) == kept


def test_only_an_unmistakable_shape_is_a_key():
    assert [key for key in made.TOKENS if not holds_key(f'value = "{key}"')] == []
    others = [*made.HARMLESS, *made.OTHER_SHAPES, "DB_PASSWORD=hunter2", f'if line == "{made.BEGIN}":']
    assert list(filter(holds_key, others)) == []
