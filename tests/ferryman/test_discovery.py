import json
from pathlib import Path

import pytest

from marvin_watch.base.errors import MarvinError
from marvin_watch.ferryman.roster import handins_folder, read_bridge

CLEAN = '# Ferryman\nproject = "demo"\n\nworkspace = "/w"\ncommunications = "/srv/Zürich #1/a=b\\new"\n'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace('"', "").replace(" = ", "=").strip().encode(),
        CLEAN.replace("\n", " \n\t").encode(),
        ('project = "earlier"\nunknown = 1\n' + CLEAN).encode(),
    ],
    ids=["clean", "bom", "crlf", "bare", "padded", "repeated"],
)
def test_the_bridge_as_users_save_it(tmp_path, content):
    (tmp_path / "bridge.toml").write_bytes(content)
    assert read_bridge(tmp_path / "bridge.toml") == ("demo", Path("/srv/Zürich #1/a=b\\new"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (b"[bridge]\n", "line 1"),
        (b"", "`project`"),
        (b'project = "../x"', "`project`"),
        (b'project = "demo"\ncommunications = "comms"', "absolute path"),
        (b'project = "demo"\ncommunications = "/comms" # synced', "nothing after it"),
        (b'project = "demo"\ncommunications = "/com\0ms"', "absolute path"),
    ],
)
def test_a_bad_bridge_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "bridge.toml").write_bytes(content)
    with pytest.raises(MarvinError, match=f"bridge.toml.*{cause}"):
        read_bridge(tmp_path / "bridge.toml")


@pytest.mark.parametrize(
    ("channel", "handins"),
    [
        ("repo/.ferryman/ferryman", "repo/.ferryman/ferryman/handins"),
        ("comms/demo-ferryman", "comms/demo-ferryman/handins"),
        ("projects/demo/comms", "projects/demo/handins"),
    ],
)
@pytest.mark.parametrize("manifest", [None, "{", "[]", "null-handins"])
def test_without_the_manifests_word_the_layout_places_the_hand_ins(tmp_path, channel, handins, manifest):
    if manifest == "null-handins":
        manifest = json.dumps({"projects": [{"channel": channel, "handins": None}]})
    if manifest:
        (tmp_path / ".ferry").write_text(manifest)
    assert handins_folder(tmp_path / channel) == tmp_path / handins


@pytest.mark.parametrize("found_by", ["ancestor", "variable", "state"])
def test_the_manifest_overrides_the_layout(tmp_path, monkeypatch, found_by):
    channel, root = tmp_path / "fleet/projects/demo/comms", tmp_path / ("fleet" if found_by == "ancestor" else "root")
    projects = [
        {"handins": "broken"},
        {"channel": "/other", "handins": "x"},
        {"channel": str(channel), "handins": "in"},
    ]
    root.mkdir()
    (root / ".ferry").write_text(json.dumps({"version": 2, "projects": projects}))
    if found_by == "variable":
        monkeypatch.setenv("FERRYMAN_ROOT", str(root))
    if found_by == "state":
        (tmp_path / "ferryman-state").mkdir()
        (tmp_path / "ferryman-state/ferry-root").write_text(f"{root}\n")
    assert handins_folder(channel) == root / "in"
