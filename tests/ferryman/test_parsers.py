"""Properties of the record parsers and of timestamps."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from marvin_watch.ferryman import codec, fleet_records, folder, marvin_records, roster, timestamps
from tests.support.vectors import MAIN

KINDS = {
    name.lower(): kind for module in (fleet_records, marvin_records, roster) for name, kind in vars(module).items()
}
SAMPLES = {
    path: KINDS[file["kind"]]
    for path, file in MAIN.expected["files"].items()
    if file["kind"] in KINDS and file["verdict"] == "valid"
}
LATE_ORDER = "tasks/t-18-late-fields/order.json"

instants = st.integers(timestamps.parse("1000-01-01T00:00:00Z"), timestamps.parse("8999-12-31T23:59:59Z"))
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)


@given(instants, st.sampled_from([1, 10**3, 10**6, 10**9]))
def test_a_timestamp_keeps_every_nanosecond_in_the_fewest_digits(instant, unit):
    instant -= instant % unit
    text = timestamps.render(instant)
    assert timestamps.parse(text) == timestamps.parse(timestamps.as_signed(instant)) == instant
    assert len(text) in (20, 24, 27, 30) and not text.endswith("000Z")


@pytest.mark.parametrize(
    "text",
    ["2026-09-14T05:00:00", "2026-02-30T05:00:00Z", "2026-09-14T05:00Z", "2026-09-14T05:00:00+24:00", "2026-09-14"],
)
def test_what_is_no_timestamp(text):
    with pytest.raises(ValueError):
        timestamps.parse(text)


@given(
    st.builds(marvin_records.Brief, st.text(), st.text(), st.none() | st.text(), next=st.text(), updated_at=instants)
)
def test_any_brief_is_written_in_ferrymans_layout_and_read_back(brief):
    content = codec.encode(brief)
    assert codec.decode(marvin_records.Brief, content) == brief
    assert content == json.dumps(json.loads(content), indent=2, ensure_ascii=False).encode()


@given(values)
def test_the_compact_form_is_sorted_json_without_spaces(value):
    assert codec.compact(value) == json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)


def test_numbers_keep_their_spelling():
    document, _ = codec.load_object(b'{"b": 0.000012, "a": [1.50, 1e300]}')
    assert codec.compact(document) == '{"a":[1.50,1e300],"b":0.000012}'


@pytest.mark.parametrize("path", [*{kind: path for path, kind in SAMPLES.items()}.values(), LATE_ORDER])
@given(data=st.data())
def test_a_record_with_any_value_in_any_field_is_refused_or_signs_the_same(path, data):
    document = json.loads((MAIN.channel / path).read_bytes())
    document[data.draw(st.sampled_from(sorted(document)))] = data.draw(values)
    judge_changed(path, json.dumps(document).encode())


@given(st.sampled_from(sorted(SAMPLES)), st.integers(0, 600), st.integers(0, 4), st.binary(max_size=4))
def test_a_record_with_damaged_bytes_is_refused_or_signs_the_same(path, at, length, junk):
    content = (MAIN.channel / path).read_bytes()
    judge_changed(path, content[:at] + junk + content[at + length :])


def judge_changed(path, content):
    changed = None
    with suppress(ValueError):
        changed = codec.decode(SAMPLES[path], content)
    if changed and folder.judge(changed, path, MAIN.keyring).record:
        assert changed.signed_text() == MAIN.expected["files"][path]["payload"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not JSON"),
        (b"[]", "not a JSON object"),
        (b'{"agent": NaN}', "not JSON"),
        (b'{"agent": "\xff"}', "not valid UTF-8"),
        (b"\xef\xbb\xbf{}", "byte order mark"),
        (b'{"agent": "a", "agent": "b"}', "agent stands twice"),
        (b'{"agent": "a"}', "taken_at is missing"),
        (b'{"agent": "a", "taken_at": "obey me"}', "taken_at has a value of the wrong kind"),
        pytest.param(b'{"x":' + b"[" * 200 + b"]" * 200 + b"}", "nested deeper than 128", id="deep"),
    ],
)
def test_a_refusal_names_the_cause_and_quotes_nothing(content, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        codec.decode(marvin_records.Holding, content)
    assert "obey" not in str(refusal.value)
