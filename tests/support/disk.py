"""Looking at a folder, and tampering with what is in it."""

import json
import os
import shutil
from contextlib import suppress


def snapshot(root):
    """Enough of every file and folder to tell whether anything was written."""
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in root.rglob("*")}


def undated_snapshot(root):
    """Every file and folder, for a test that lets a file be written again with the same bytes."""
    return {path: content for path, (_, content) in snapshot(root).items()}


def contents(root):
    """The bytes of each file. Something may still be writing there, so a temporary file can vanish on the way."""
    found = {}
    for path in filter(os.path.isfile, root.rglob("*")):
        with suppress(FileNotFoundError):
            found[path] = path.read_bytes()
    return found


def edit(file, **fields):
    """Change a record without signing it again."""
    file.write_text(json.dumps(json.loads(file.read_bytes()) | fields))


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
