"""Listening for taps on an alert's buttons, doing what they ask, and saying so. Imported only with `reply_url`."""

import time
from collections.abc import Callable

import anyio
from anyio import from_thread, to_thread

from marvin_watch.alerts.buttons import LASTS, Buttons, Tap, digest
from marvin_watch.alerts.fetching import Lost
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.times import SECOND, format_duration, format_time, parse_duration
from marvin_watch.policy.ranking import standing
from marvin_watch.policy.state import Alert, Audience, Kind
from marvin_watch.state import controls
from marvin_watch.steering import stop
from marvin_watch.watcher.engine import Engine

# Seconds of silence that end a connection: just over two of ntfy's keepalives, or a shorter quiet window.
_MOST_PATIENCE, _LEAST_PATIENCE = 100, 10
_LONGEST_WAIT = 30
_SECONDS_BETWEEN_COMPLAINTS = 600
_NOTHING_DONE = "Nothing was done. `marvin-watch status` says how things stand."


class Listener:
    def __init__(self, engine: Engine, buttons: Buttons, wake: Callable[[], None]) -> None:
        self._engine, self._buttons, self._wake = engine, buttons, wake
        self._trouble: str | None = "it has just started"
        self._next_complaint = 0.0

    async def run(self) -> None:
        thread, wait = anyio.CapacityLimiter(1), 1
        while True:
            began = anyio.current_time()
            try:
                await to_thread.run_sync(self._follow, abandon_on_cancel=True, limiter=thread)
            except Exception as error:  # A fault of ours must not end the watcher. Its text could quote the URL.
                why = str(error) if isinstance(error, Lost) else f"listening failed ({type(error).__name__})"
                if self._trouble != why:
                    self._engine.log("warning", f"reply_url: {why}. Taps wait there until it can be read again.")
                self._trouble = why
            wait = 1 if anyio.current_time() - began >= _LEAST_PATIENCE else min(wait * 2, _LONGEST_WAIT)
            await anyio.sleep(wait)

    def _follow(self) -> None:
        patience = min(max(self._engine.settings.watch.quiet_after / SECOND, _LEAST_PATIENCE), _MOST_PATIENCE)
        for message in self._buttons.topic.messages(patience):
            from_thread.check_cancelled()
            if self._trouble:
                self._trouble = None
                self._engine.log("listening", "Listening for taps on the buttons of alerts.")
            if message is None:
                continue
            if tap := self._buttons.read(message):
                self._answer(tap)
            elif time.monotonic() >= self._next_complaint:  # Anyone can post there, so it is never an alert.
                self._next_complaint = time.monotonic() + _SECONDS_BETWEEN_COMPLAINTS
                self._engine.log("ignored", "reply_url: a message there is no button of this project's watcher.")

    def _answer(self, tap: Tap) -> None:
        now, incidents = time.time_ns(), self._engine.state.policy_state.incidents.values()
        audience = Audience.BOTH if any(incident.escalated for incident in incidents) else Audience.USUAL
        try:
            if not self._buttons.spend(tap, now):
                return
            headline, reason, next_step = self._obey(tap, now)
        except (MarvinError, OSError) as error:
            headline, reason = f"{tap.answer} failed", describe(error)
            next_step = f"Run `marvin-watch {tap.answer}` on {self._engine.project.agent}."
        alert = Alert(Kind.BUTTON, f"{Kind.BUTTON} {tap.nonce}", time.time_ns(), headline, reason, next_step, audience)
        self._engine.post(alert)
        from_thread.run_sync(self._wake)

    def _obey(self, tap: Tap, now: int) -> tuple[str, str, str]:
        """The headline, reason and next step of the answer."""
        project, refused = self._engine.project, f"{tap.answer} refused"
        occasions = standing(self._engine.state.policy_state, tap.answer)
        occasion = next((each for each in occasions if digest(each) == tap.occasion), None)
        if now >= tap.expires:
            return refused, f"That button has expired: one lasts {format_duration(LASTS)}.", _NOTHING_DONE
        if occasion is None:
            return refused, "That button belongs to an alert whose trouble is over.", _NOTHING_DONE
        if tap.answer == "ack":
            keys = [occasion]
            if occasion.startswith("gone:"):  # Other watchers may know the same death by other keys.
                keys += [key for key in controls.open_incidents(project) if key.startswith("gone:")]
            unshared = controls.acknowledge(project, project.agent, keys, now)
            reason = f"You get no more reminders of this trouble.{_only_here(unshared)}"
            return "acknowledged", reason, "Successors are still launched."
        if tap.answer == "pause":
            until = max(now + parse_duration(controls.DEFAULT_PAUSE), self._engine.state.policy_state.pause.until)
            unshared = controls.pause(project, project.agent, until - now, now)
            return "paused", f"A successor that is at work carries on.{_only_here(unshared)}", _until(until)
        stopped = stop.stop(project, project.agent)
        reason = f"Ended {', '.join(stopped.successors)}." if stopped.successors else "No successor was running here."
        if stopped.elsewhere:
            reason += f" {stopped.elsewhere} is in charge; if it is a successor, its own watcher will end it."
        return "stopped", reason + _only_here(stopped.unshared), _until(int(stopped.paused_until.timestamp()) * SECOND)


def _until(instant: int) -> str:
    return f"No successor is launched and no death is reported until {format_time(instant)}, or `marvin-watch unpause`."


def _only_here(unshared: str | None) -> str:
    return f" Other machines will not hear of it: {unshared}" if unshared else ""
