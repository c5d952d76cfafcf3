"""An alert as the human reads it: one phone screen of plain text."""

from collections.abc import Sequence
from dataclasses import dataclass

from marvin_watch.base.secrets import masked_widely
from marvin_watch.base.text import one_line, plain
from marvin_watch.base.times import SECOND, format_duration, format_time
from marvin_watch.memory.survey import Survey
from marvin_watch.policy.state import Alert, Audience, Kind, Priority

# Within Pushover's 1,024 characters. For ntfy, Apprise sends a file in place of the message once title and body
# pass 8,000 bytes as JSON, whose escapes take up to three times the bytes of the text.
MAX_BODY_CHARS = 940
MAX_BODY_BYTES = 2_200
_LATE_AFTER = 10 * SECOND


@dataclass(frozen=True)
class Notification:
    kind: str
    key: str
    at: int
    title: str
    body: str
    audience: Audience = Audience.USUAL
    priority: Priority = Priority.NORMAL
    occasion: str = ""
    answers: tuple[str, ...] = ()

    @property
    def tone(self) -> str:
        return Kind(self.kind).tone

    def body_at(self, now: int) -> str:
        if now - self.at < _LATE_AFTER:
            return self.body
        return f"Delayed by {format_duration(now - self.at)}: this happened at {format_time(self.at)}.\n{self.body}"


def notification_for(alert: Alert, project: str, survey: Survey | None, warnings: Sequence[str] = ()) -> Notification:
    """The alert, with what the memory says of the objective and of what waits on the human."""
    if survey is None:
        return compose(alert, project)
    brief = survey.situation.page.brief if survey.situation.page else None
    questions = [question.text or "(a withheld question)" for question in survey.fleet.open_questions()]
    approvals = [f"approve {each.task}" for each in survey.situation.approvals]
    waiting = "; ".join(filter(str.strip, [brief.waiting_on_human if brief else "", *questions, *approvals]))
    return compose(alert, project, brief.objective if brief else "", waiting, " ".join(warnings))


def compose(alert: Alert, project: str, objective: str = "", waiting: str = "", warnings: str = "") -> Notification:
    """`objective` and `waiting` are verified, trusted text. They get the room that our own words leave."""
    reason, next_step = _clip(alert.reason, 360), _clip(alert.next_step, 300)
    room = MAX_BODY_CHARS - _size(reason) - _size(next_step) - 60
    warnings = _clip(warnings, min(room * 2 // 3, 360))
    room -= _size(warnings) + len("Warnings: ") if warnings else 0
    quote = _clip(alert.quote, room * 2 // 3)
    room -= _size(quote)
    objective = _clip(objective, min(room // 2, 200))
    lines = {
        "": f"{reason}\n{quote}".strip(),
        "Warnings: ": warnings,
        "Objective: ": objective,
        "Waiting on you: ": _clip(waiting, room - _size(objective)),
        "What happens next: ": next_step,
    }
    body = "\n".join(label + text for label, text in lines.items() if text)
    title = f"{_clip(project, 40)}: {_clip(alert.headline, 100)}"
    if warnings and alert.kind is Kind.FINISHED:
        title += ", with warnings"  # A lock screen may show no more than this.
    return Notification(
        alert.kind, alert.key, alert.at, title, body, alert.audience, alert.priority, alert.occasion, alert.answers
    )


def _size(text: str) -> int:
    """The room that it takes, in characters or in their share of the bytes."""
    return max(len(text), len(text.encode()) * MAX_BODY_CHARS // MAX_BODY_BYTES)


def _clip(text: str, chars: int) -> str:
    """Every word of an alert passes here. It is masked before the cut, which could leave half of a key."""
    line = one_line(masked_widely(plain(text)), chars)
    cut = line.encode()[: chars * MAX_BODY_BYTES // MAX_BODY_CHARS].decode(errors="ignore")
    return line if cut == line else cut[:-1] + "…"
