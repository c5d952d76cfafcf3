"""The channels that Ferryman's own library wrote, and its answers about them."""

import json
import re

from marvin_watch.ferryman.timestamps import parse
from marvin_watch.memory.survey import survey_once
from marvin_watch.project.locate import bare_channel
from marvin_watch.project.trust import read_membership
from tests.support.site import DATA

VECTORS = DATA / "ferryman-vectors"
SEEDS = dict(re.findall(r"\| (\S+) \| `([0-9a-f]{64})` \|", (VECTORS / "README.md").read_text(encoding="utf-8")))


class Case:
    def __init__(self, folder):
        self.channel = folder / "channel"
        self.expected = json.loads((folder / "expected.json").read_bytes())
        self.now = parse(self.expected["now"])

    @property
    def keyring(self):
        return read_membership(bare_channel(self.channel)).keyring

    def survey(self):
        return survey_once(bare_channel(self.channel), self.now)


MAIN = Case(VECTORS)
CASES = {"main": MAIN} | {folder.name: Case(folder) for folder in sorted((VECTORS / "cases").iterdir())}
