"""The page's buttons. Each is one call of the Python API, and returns the sentence to show."""

from collections.abc import Callable, Mapping
from hashlib import sha256

from marvin_watch import Marvin, phrases
from marvin_watch.base.errors import UsageError
from marvin_watch.steering.undo import Undo

Form = Mapping[str, str]


def _ack(marvin: Marvin, _: Form) -> str:
    done = marvin.ack()
    return _and_where(phrases.acknowledged(done.incidents), done.unshared)


def _pause(marvin: Marvin, form: Form) -> str:
    done = marvin.pause(form["duration"]) if "duration" in form else marvin.pause()
    return _and_where(phrases.paused(done.paused_until), done.unshared)


def _unpause(marvin: Marvin, _: Form) -> str:
    return _and_where(phrases.paused(None), marvin.unpause().unshared)


def _stop(marvin: Marvin, _: Form) -> str:
    done = marvin.stop()
    return _and_where(phrases.stopped(done), done.unshared)


def _tell(marvin: Marvin, form: Form) -> str:
    return f"Sent. {marvin.tell(_text(form)).message}"


def _queue(marvin: Marvin, form: Form) -> str:
    if "drop" not in form:
        return phrases.queue_changed(marvin.queue(_text(form)))
    if not (form["drop"].isdecimal() and len(form["drop"]) < 19):
        raise UsageError("drop: give the number of a task.")
    task = int(form["drop"])
    return phrases.queue_changed(marvin.queue(drop=task), task)


def _hand_over(marvin: Marvin, _: Form) -> str:
    return phrases.handed_over(marvin.hand_over())


def _wake(marvin: Marvin, form: Form) -> str:
    return phrases.woken(marvin.wake(form.get("name")), form.get("name"))


def _undo(marvin: Marvin, form: Form) -> str:
    if "plan" not in form:
        raise UsageError("Nothing was undone.", "Open this address in a browser, which shows what would change.")
    done = marvin.undo(form.get("run") or None, confirm=lambda undo: fingerprint(undo) == form["plan"])
    if done.name:
        return phrases.undone(done)
    if done.is_needed:
        raise UsageError("Nothing was undone, because it is no longer what you were shown.", "Look at it again.")
    return "There is nothing to undo."


def fingerprint(undo: Undo) -> str:
    """An undo is done only as it was shown. Sent twice, it would otherwise take itself back."""
    return sha256(repr(undo).encode()).hexdigest()


def _text(form: Form) -> str:
    return form.get("text", "").replace("\r\n", "\n")


def _and_where(words: str, unshared: str | None) -> str:
    return "\n".join([words, *phrases.only_here(unshared)])


ACTIONS: dict[str, Callable[[Marvin, Form], str]] = {
    "ack": _ack,
    "pause": _pause,
    "unpause": _unpause,
    "stop": _stop,
    "tell": _tell,
    "queue": _queue,
    "hand-over": _hand_over,
    "wake": _wake,
    "undo": _undo,
}
