"""All that each preset is started with at each level, compared with a file in `golden/`.

A difference is a change in what a successor may do. If it is meant, `python -m tests.agents.test_golden` writes the
files anew; tests/real shows that the CLIs obey them.
"""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import marvin_watch
from marvin_watch.agents import BUILT_IN
from marvin_watch.base.access import Access
from marvin_watch.successors.command import Rights, prepare

GOLDEN = Path(__file__).with_name("golden")
# Claude Code's sandbox is used where these two programs work.
SET_UP = """
mkdir -p bin channel/keys .cargo/bin .ssh shop/.claude; touch .ssh/key shop/.claude/settings.json
for name in bwrap socat; do echo '#!/bin/sh' > bin/$name; chmod +x bin/$name; done
cd shop; git init -q; git remote add origin git@example.org:shop.git; git config core.hooksPath .husky/_
git config commit.gpgsign true; git config gpg.format ssh; git config user.signingkey '~/.ssh/key'
"""


def described(preset, access, scratch):
    (home := scratch.resolve() / ".home").mkdir()
    env = {"HOME": str(home), "PATH": f"{home}/bin:{os.defpath}", "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["sh", "-ec", SET_UP], cwd=home, env=env, check=True)
    rights = Rights(access, writable=[home / "more"])
    argv, added = prepare(preset, [], home / "run", env, home / "shop", [home / "channel"], rights)

    lines = ["# Arguments"]
    for word in argv:
        if word.startswith("--config=permissions"):
            lines.append(f"--config={json.dumps(tomllib.loads(word.removeprefix('--config=')), indent=1)}")
        elif not word.startswith(("--config=hooks=", "--plugin-dir=")):  # Our hooks grant nothing.
            lines.append(word)
    lines += ["", "# Variables", *(f"{name}={value}" for name, value in added.items())]
    for file in sorted(filter(Path.is_file, (home / "run").iterdir())):
        text = json.dumps(json.loads(file.read_text()), indent=1) if file.suffix == ".json" else file.read_text()
        lines += ["", f"# {file.name}", text.strip()]
    text = "\n".join(lines).replace(Path(marvin_watch.__file__).parent.as_uri(), "PACKAGE")
    return text.replace(env["PATH"], "PATH").replace(str(home), "~") + "\n"


@pytest.mark.skipif(sys.platform != "linux", reason="The files have the paths of Linux.")
@pytest.mark.parametrize("access", Access)
@pytest.mark.parametrize("preset", BUILT_IN)
def test_a_preset_is_started_with_just_these_rights(preset, access, tmp_path):
    assert described(preset, access, tmp_path) == (GOLDEN / f"{preset}-{access}.txt").read_text()


if __name__ == "__main__":
    for preset in BUILT_IN:
        for access in Access:
            with TemporaryDirectory() as scratch:
                (GOLDEN / f"{preset}-{access}.txt").write_text(described(preset, access, Path(scratch)))
