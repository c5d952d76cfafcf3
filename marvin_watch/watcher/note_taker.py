"""The watcher's part in the session notes: it follows what no hook reports, and shares it."""

from marvin_watch.handoff.findings import keep_notes, share
from marvin_watch.memory.lease import beat_interval
from marvin_watch.memory.session_notes import Source
from marvin_watch.memory.survey import Survey
from marvin_watch.policy.plan import Plan
from marvin_watch.successors.command import cli_of, working_folder
from marvin_watch.successors.run_folder import RunFolder


class NoteTaker:
    def __init__(self) -> None:
        self._last: object = None

    def after_tick(self, survey: Survey, plan: Plan) -> None:
        """At each change of hands, and in between as often as a holder beats."""
        if not survey.situation.holder:
            return
        project, keyring, lease = survey.project, survey.membership.keyring, survey.situation.holder.lease
        source = None if lease.released else _successors_output(survey, plan, lease.start)
        state = (lease.term, lease.released, source, survey.now // beat_interval(project.rules))
        if state != self._last:
            self._last = state
            notes = keep_notes(project, keyring, lease, survey.now, source)
            share(project, keyring, lease, notes, survey.now)


def _successors_output(survey: Survey, plan: Plan, start: int) -> Source | None:
    run = plan.policy_state.run
    successor = next((each for each in plan.settings.successor if run and each.name == run.successor), None)
    if not run or not successor or run.token != survey.situation.local.token:
        return None
    log, folder = RunFolder(survey.project.home, run.id).log, working_folder(survey.project, successor)
    cli = cli_of(successor)
    return Source(start, cli.name if cli else "", "", str(log), is_output=True, folder=str(folder), supervised=True)
