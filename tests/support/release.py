"""The code of release 0.1.0, taken from this repository's history."""

import subprocess
import sys
import sysconfig
from pathlib import Path

COMMIT = "660b4ae"
_CHECKOUT = Path(__file__).parents[2]


def unpack(folder):
    """Returns the release's `marvin-watch`, or None if this copy has no such commit. It runs on our dependencies."""
    archive = subprocess.run(["git", "archive", COMMIT, "marvin_watch", "docs"], cwd=_CHECKOUT, capture_output=True)
    if archive.returncode:
        return None
    (folder / "bin").mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    # An environment of its own, because a keeper and a hook are started as `sys.executable -m marvin_watch...`.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "release.pth").write_text(f"{folder}\n{sysconfig.get_path('purelib')}\n")
    program = folder / "bin/marvin-watch"
    program.write_text(f"#!{folder}/bin/python\nfrom marvin_watch.cli.main import main\nraise SystemExit(main())\n")
    program.chmod(0o755)
    return program
