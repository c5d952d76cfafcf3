import os

import pytest

from marvin_watch.system.files import LockBusy, is_locked, locked, read_regular, real_path, write_atomic


def test_a_write_is_synced_before_and_after_its_rename(tmp_path, monkeypatch):
    file, seen, fsync = tmp_path / "record", [], os.fsync
    file.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", lambda descriptor: (seen.append(file.read_bytes()), fsync(descriptor)))
    write_atomic(file, b"new")
    assert seen == [b"old", b"new"]


def test_a_failed_write_names_the_file_and_leaves_nothing_behind(tmp_path):
    (tmp_path / "record").mkdir()
    with pytest.raises(OSError) as failure:
        write_atomic(tmp_path / "record", b"new")
    assert failure.value.filename == str(tmp_path / "record")
    assert os.listdir(tmp_path) == ["record"]


def test_a_write_replaces_a_link_and_not_its_target(tmp_path):
    (tmp_path / "precious").write_bytes(b"mine")
    (tmp_path / "record").symlink_to(tmp_path / "precious")
    write_atomic(tmp_path / "record", b"new")
    assert (tmp_path / "precious").read_bytes() == b"mine"


def test_a_file_may_be_as_large_as_the_limit(tmp_path):
    (tmp_path / "record").write_bytes(b"12345")
    assert read_regular(tmp_path / "record", 5) == b"12345"
    with pytest.raises(ValueError, match="limit of 4 bytes"):
        read_regular(tmp_path / "record", 4)


def test_a_lock_has_one_holder(tmp_path):
    lock = tmp_path / "lock"
    assert not is_locked(lock) and not lock.exists()
    with locked(lock):
        assert is_locked(lock)
        with pytest.raises(LockBusy), locked(lock, patience=0):
            pass
    assert not is_locked(lock)


def test_odd_paths_are_only_paths(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert not real_path(tmp_path / "loop").is_dir()
    assert real_path("~no-such-user/x").parts[-2:] == ("~no-such-user", "x")
