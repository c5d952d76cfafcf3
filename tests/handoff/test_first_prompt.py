"""The transcript and the hook tell of one prompt at slightly different times."""

from marvin_watch.base.times import HOUR, SECOND
from marvin_watch.handoff.keeping import for_current
from marvin_watch.memory.session_notes import Notes, Prompt
from marvin_watch.memory.tasks import Tasks


def test_a_prompt_that_was_read_before_its_task_was_opened_is_its_objective(site):
    earlier, first = Prompt(HOUR - 2 * SECOND, "Say hello."), Prompt(HOUR - SECOND, "Port the exporter.")
    tasks = Tasks().prompted(first.text, ("one",), HOUR)

    notes = for_current(Notes(earlier, (first,)), tasks, site.project.home, 0)

    assert notes.with_prompts([earlier, first]).words == [first]
