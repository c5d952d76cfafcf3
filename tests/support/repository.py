"""A real git repository, with nothing of this machine's config."""

import os
import subprocess
from pathlib import Path

_ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


class Repository:
    def __init__(self, folder: Path):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *words, check=True, **env) -> str:
        done = subprocess.run(["git", *words], cwd=self.folder, env=_ENV | env, capture_output=True, check=check)
        return done.stdout.decode()

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def commit(self, subject: str, name: str = "app.py", text: str | None = None, **env) -> None:
        self.write(name, f"{subject}\n" if text is None else text)
        self.git("add", name)
        self.git("commit", "-q", "-m", subject, **env)
