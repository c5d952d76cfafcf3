"""The API's results in words, alike in the terminal and on the web page."""

from datetime import datetime
from typing import TYPE_CHECKING

from marvin_watch.base.text import count, one_line
from marvin_watch.base.times import SECOND, format_duration, format_time
from marvin_watch.base.usage import format_amount

if TYPE_CHECKING:
    from marvin_watch.results import HandedOver, Queue, Report, RunReport, Warning
    from marvin_watch.steering.stop import Stopped
    from marvin_watch.steering.undo import Undo

_CAUSES = {
    "usage-limit": "hit its usage limit",
    "throttled": "was throttled",
    "context": "filled its context",
    "auth": "was refused sign-in",
    "crashed": "crashed",
    "launch-failed": "never took over",
    "cap": "reached its cap",
}


def died(cause: str | None) -> str:
    return _CAUSES.get(cause, cause) if cause else "fell silent"


def ending(run: "RunReport") -> str:
    if run.running:
        return "is at work"
    if run.finished:
        return "finished the work"
    if run.cause:
        return died(run.cause)
    return {True: "made progress", False: "made no progress", None: "ended"}[run.progress]


def how_it_ended(run: "RunReport") -> str:
    """Empty where `ending` says it all."""
    return run.text if not run.running and (run.cause or run.progress is None) else ""


def mood(run: "RunReport") -> str:
    if run.cause not in (None, "cap"):
        return "trouble"
    if run.running or run.finished or run.progress:
        return "well"
    return "quiet" if run.progress is None else "attention"


def can_hand_over(report: "Report") -> bool:
    successors = report.status.successors
    is_free = bool(successors) and report.status.state != "starting" and not any(each.running for each in successors)
    # After a death the open task is handed over already, and only waits for a successor that may start.
    waiting = ("parked", "queued", "stuck") if report.status.state == "gone" else ("open", "parked", "queued", "stuck")
    current = [task for task in report.tasks if task.state == "open"] or report.tasks
    return is_free and any(task.state in waiting for task in current)


def lasted(start: datetime, end: datetime) -> str:
    seconds = round((end - start).total_seconds())
    return format_duration((seconds if seconds < 600 else round(seconds / 60) * 60) * SECOND)


def clock(instant: datetime, now: datetime) -> str:
    """In this machine's time zone, with the day unless it was within a day."""
    hours = abs((now - instant).total_seconds()) / 3600
    return instant.astimezone().strftime("%H:%M" if hours < 20 else "%a %H:%M" if hours < 144 else "%d %b %H:%M")


def date_and_time(instant: datetime) -> str:
    return format_time(int(instant.timestamp()) * SECOND)


def money(dollars: float) -> str:
    return format_amount("dollars", dollars)


def amount(tokens: int) -> str:
    if tokens >= 999_500:
        return f"{tokens / 1e6:,.1f}M"
    return f"{tokens / 1e3:.0f}k" if tokens >= 10_000 else f"{tokens:,}"


def cost(spent: "Report | RunReport") -> str:
    known = [money(spent.dollars)] if spent.dollars is not None else []
    known += [f"{amount(spent.tokens)} tokens"] if spent.tokens is not None else []
    return ", ".join(known) or "cost unknown"


def unpriced(report: "Report") -> str:
    """What the sum of money leaves out."""
    runs = sum(run.dollars is None for run in report.runs)
    return f"{count(runs, 'run')} reported no price" if runs and report.dollars is not None else ""


def work(run: "RunReport") -> list[str]:
    counts = ((run.commit_count, "commit"), (run.file_count, "file"), (len(run.denied or ()) or None, "denied call"))
    return [count(number, noun) for number, noun in counts if number is not None]


# What a command or a button has done.


def paused(until: datetime | None) -> str:
    if until is None:
        return "The pause is over. Deaths are reported again, and successors may be launched."
    return f"No successor is launched and no death is reported until {date_and_time(until)}."


def stopped(done: "Stopped") -> str:
    lines = [f"Stopped {', '.join(done.successors)}." if done.successors else "No successor runs on this machine."]
    if done.elsewhere:
        lines.append(
            f"{done.elsewhere} is still in charge. If that is a successor, its watcher ends it once the folder has "
            "synced; a session that a person started is left alone."
        )
    return "\n".join([*lines, paused(done.paused_until)])


def acknowledged(incidents: int) -> str:
    if not incidents:
        return "No alert is waiting to be acknowledged."
    return "Acknowledged: you get no more reminders of this trouble. Launches and the all-clear still come."


def only_here(why: str | None) -> list[str]:
    return [f"This applies on this machine, but other machines will not hear of it: {why}"] if why else []


def woken(successors: tuple[str, ...], asked_for: str | None) -> str:
    if successors:
        return f"No longer resting: {', '.join(successors)}. The watcher may launch any of these again."
    return f"{asked_for} was not resting." if asked_for else "No successor was resting."


def queue_changed(queue: "Queue", dropped: int | None = None) -> str:
    change = f"Queued as task {queue.added}." if dropped is None else f"Task {dropped} is dropped."
    return f"{change}\n{queue.waits_for}" if queue.waits_for else change


def handed_over(done: "HandedOver") -> str:
    return f"Task {done.task.id} is handed over: {one_line(done.task.text, 200)}\n{done.message}"


def warning(warning: "Warning") -> str:
    if not warning.undone:
        return warning.text
    but = ", but a push stays" if warning.kind == "pushed" else ""
    return f"{warning.text} You have undone that run{but}."


def undone(undo: "Undo") -> str:
    if undo.takes_back_an_undo:
        return "The undo is taken back."
    return "Undone. Nothing is launched until you hand a task over or start an agent."
