"""Looking at a folder, and tampering with what is in it."""

import json
import os
import shutil


def snapshot(root):
    """Enough of every file and folder to tell whether anything was written."""
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in root.rglob("*")}


def edit(file, **fields):
    """Change a record without signing it again."""
    file.write_text(json.dumps(json.loads(file.read_bytes()) | fields))


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
