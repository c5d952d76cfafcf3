"""A project whose writers and readers run on a supplied clock."""

from marvin_watch.base.times import SECOND, parse_duration
from marvin_watch.ferryman.timestamps import parse
from marvin_watch.handoff.markdown import handoff
from marvin_watch.memory import notes
from marvin_watch.memory.pages import keep_last_good, read_memory
from marvin_watch.memory.survey import survey_once
from marvin_watch.memory.writer import writing
from marvin_watch.project.trust import read_membership
from tests.support.site import Site

# In the past, because no record is believed to be younger than its file.
START = parse("2024-03-01T09:00:00Z")


class Clocked(Site):
    """Alpha, bravo and charlie are trusted and have their keys here. Each write takes a second."""

    def __init__(self, root):
        super().__init__(root)
        self.add_agent("bravo")
        self.add_agent("charlie")
        self.now = START

    def wait(self, duration):
        self.now += parse_duration(duration)
        return self.now

    def tick(self):
        self.now += SECOND
        return self.now

    def writer(self, agent, token=None):
        return writing(self.project, agent, token, self.tick)

    def brief(self, agent, token=None, append=False, **sections):
        with self.writer(agent, token) as writer:
            writer.brief(sections, append=append)
        return writer

    def take(self, agent, token=None, note="", force=False):
        with self.writer(agent, token) as writer:
            writer.take(note, force=force)

    def beat(self, agent, token=None, busy_for=0):
        with self.writer(agent, token) as writer:
            writer.beat(busy_for)

    def release(self, agent, token=None, note=""):
        with self.writer(agent, token) as writer:
            return writer.release(notes.asked_of_release(note))

    def memory(self):
        return read_memory(self.project, read_membership(self.project).keyring, self.now)

    def keep(self):
        """What a watcher does at each look."""
        keep_last_good(self.project, self.memory())

    def page(self, agent):
        """The sections that are not blank."""
        return {name: text for name, text in self.memory().pages[agent].brief.sections().items() if text}

    def survey(self):
        return survey_once(self.project, self.now)

    @property
    def lease(self):
        return self.survey().situation.holder.lease

    def handoff(self, *budget, **options):
        return handoff(self.survey(), *budget, **options)
