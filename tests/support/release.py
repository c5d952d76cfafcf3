"""The code of an earlier release, taken from this repository's history."""

import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.support.site import DATA, Site

COMMITS = {"0.1.0": "660b4ae", "0.2.0": "a4f4518"}
COMMIT = COMMITS["0.1.0"]
_CHECKOUT = Path(__file__).parents[2]


def stored_project(root, commit=COMMIT):
    """A copy of the project that the release left in mid-incident."""
    site, stored = Site(root, "laptop", init=False), DATA / f"project-{commit}"
    for file in filter(Path.is_file, stored.rglob("*")):
        copy = root / file.relative_to(stored).as_posix().replace("dot-", ".")
        copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes())
        copy.chmod(0o600)
    for config in site.home.glob("config*.toml"):
        config.write_text(f'agent = "laptop"\n{config.read_text()}')  # It was the host's name.
    return site


def unpack(folder, commit=COMMIT):
    """Returns the release's `marvin-watch`, or None if this copy has no such commit. It runs on our dependencies."""
    archive = subprocess.run(["git", "archive", commit, "marvin_watch", "docs"], cwd=_CHECKOUT, capture_output=True)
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
