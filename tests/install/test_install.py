"""`make test-install`: installed outside the checkout, the demo runs. Needs the package index."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.site import Site, environment
from tests.support.web import serving

CHECKOUT = Path(__file__).parents[2]


def a_wheel(folder):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, CHECKOUT], check=True)
    return next(folder.glob("*.whl"))


def a_git_url(folder):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [a_wheel, a_git_url])
def test_the_installed_demo_runs(tmp_path, source):
    venv = tmp_path / "a venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/python", "-m", "pip", "install", "-q", source(tmp_path)], check=True)
    env = environment(tmp_path, PATH="/usr/bin:/bin")
    demo = subprocess.run([venv / "bin/marvin-watch", "demo"], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "all clear" in demo.stdout
    with serving(Site(tmp_path / "shop"), program=[venv / "bin/marvin-watch"]) as web:
        assert [web.ask(path).status for path in ("/", "/static/page.css", "/static/page.js")] == [200] * 3
