"""The fleet's records: tasks, messages, questions and the master."""

from typing import Any, NamedTuple

from marvin_watch.ferryman.codec import REQUIRED, Flag, Names, SomeNames, compact, digest
from marvin_watch.ferryman.signatures import lines
from marvin_watch.ferryman.timestamps import Instant, as_signed

# The files in a task's folder that decide its state.


class Order(NamedTuple):
    id: str
    project_id: str
    issued_by: str
    assigned_to: str | None = None
    created_at: Instant = REQUIRED
    payload: Any = REQUIRED
    requires_review: bool = False
    requires_approval: bool = False
    depends_on: SomeNames = ()
    signed_by: str | None = None
    signature: str | None = None
    result_contract: dict[str, Any] | None = None
    interface: dict[str, Any] | None = None
    touches: SomeNames = ()
    needs: dict[str, Any] | None = None
    allow_overlap: Flag = False
    priority: str | None = None

    def signed_text(self) -> str:
        return lines(
            "ferryman-order-v1",
            self.id,
            self.project_id,
            self.issued_by,
            self.assigned_to,
            as_signed(self.created_at),
            self.requires_review,
            digest(self.payload),
            *self._extras(),
        )

    def author(self) -> str:
        return self.issued_by

    def path(self) -> str:
        return f"tasks/{self.id}/order.json"

    def _extras(self) -> list[str]:
        contract, interface = self.result_contract or {}, self.interface
        extras = {
            "contract": self.result_contract is not None and compact(contract.get("required", [])),
            "schema": _canonical(contract.get("schema")),
            "interface": interface and f"{interface.get('name')}@{interface.get('version')}:{interface.get('side')}",
            "touches": self.touches and compact(self.touches),
            "needs": _canonical(self.needs),
            "overlap": self.allow_overlap and "allow",
            "priority": self.priority,
            "approval": self.requires_approval and "true",
            "depends": self.depends_on and compact(self.depends_on),
        }
        return [f"{label}:{value}" for label, value in extras.items() if value]


def _canonical(value: Any) -> str | None:
    if value is None:
        return None
    import rfc8785  # Few orders need it.

    return rfc8785.dumps(value).decode()


class Claim(NamedTuple):
    """Unsigned by design."""

    order_id: str
    agent: str
    claimed_at: Instant

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"tasks/{self.order_id}/claim.{self.agent}.json"


class Heartbeat(NamedTuple):
    """Unsigned by design."""

    order_id: str
    agent: str
    run: str
    pid: int
    at: Instant

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"tasks/{self.order_id}/heartbeat.{self.agent}.json"


class Release(NamedTuple):
    order_id: str
    released: str
    releaser: str
    reason: str
    at: Instant
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines(
            "ferryman-release-v1",
            self.order_id,
            self.released,
            self.releaser,
            self.reason,
            as_signed(self.at),
        )

    def author(self) -> str:
        return self.releaser

    def path(self) -> str:
        return f"tasks/{self.order_id}/release.{self.releaser}.json"


class Result(NamedTuple):
    order_id: str
    agent: str
    revision: int
    submitted_at: Instant
    payload: Any
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines(
            "ferryman-result-v1",
            self.order_id,
            self.agent,
            self.revision,
            as_signed(self.submitted_at),
            digest(self.payload),
        )

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"tasks/{self.order_id}/result.{self.agent}.{self.revision:03}.json"


class Review(NamedTuple):
    order_id: str
    revision: int
    reviewer: str
    reviewed_at: Instant
    accepted: bool
    notes: str | None = None
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines(
            "ferryman-review-v1",
            self.order_id,
            self.revision,
            self.reviewer,
            as_signed(self.reviewed_at),
            self.accepted,
            self.notes,
        )

    def author(self) -> str:
        return self.reviewer

    def path(self) -> str:
        return f"tasks/{self.order_id}/review.{self.revision:03}.json"


class Recommendation(NamedTuple):
    order_id: str
    revision: int
    reviewer: str
    recommended_at: Instant
    accept: bool
    reasoning: str
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines(
            "ferryman-recommendation-v1",
            self.order_id,
            self.revision,
            self.reviewer,
            as_signed(self.recommended_at),
            self.accept,
            self.reasoning,
        )

    def author(self) -> str:
        return self.reviewer

    def path(self) -> str:
        return f"tasks/{self.order_id}/recommendation.{self.reviewer}.{self.revision:03}.json"


class Interrupt(NamedTuple):
    order_id: str
    action: str
    note: str
    issued_by: str
    created_at: Instant
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines(
            "ferryman-interrupt-v1",
            self.order_id,
            self.action,
            self.note,
            self.issued_by,
            as_signed(self.created_at),
        )

    def author(self) -> str:
        return self.issued_by

    def path(self) -> str:
        return f"tasks/{self.order_id}/interrupt.{self.issued_by}.json"


class Offer(NamedTuple):
    project_id: str
    order_id: str
    to: str | None = None
    offered_by: str = REQUIRED
    from_: str | None = None
    reason: str = REQUIRED
    at: Instant = REQUIRED
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines(
            "ferryman-offer-v2",
            self.project_id,
            self.order_id,
            self.to,
            self.offered_by,
            self.from_,
            self.reason,
            as_signed(self.at),
        )

    def author(self) -> str:
        return self.offered_by

    def path(self) -> str:
        return f"tasks/{self.order_id}/offer.{self.offered_by}.{self.at // 10**6}.json"


# Records outside the task folders: the master, messages and questions.


class Master(NamedTuple):
    project_id: str
    master: str
    folder: str
    created_at: Instant
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines("ferryman-master-v1", self.project_id, self.master, self.folder, as_signed(self.created_at))

    def author(self) -> str:
        return self.master

    def path(self) -> str:
        return "master.json"


class Message(NamedTuple):
    format: str
    id: str
    project_id: str
    sender: str
    recipient: str
    created_at: Instant
    acknowledgement_deadline: Instant
    payload_reference: str
    payload: Any
    reply_required: bool
    idempotency_key: str
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines(
            "ferryman-v1",
            self.id,
            self.project_id,
            self.sender,
            self.recipient,
            as_signed(self.created_at),
            self.reply_required,
            digest(self.payload),
        )

    def author(self) -> str:
        return self.sender

    def path(self) -> str:
        return f"messages/{self.project_id}/{self.id}.json"


class Question(NamedTuple):
    id: str
    project_id: str
    kind: str
    text: str
    options: Names = ()
    order_id: str | None = None
    asked_by: str = REQUIRED
    asked_at: Instant = REQUIRED
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines(
            "ferryman-question-v1",
            self.id,
            self.project_id,
            self.kind,
            self.order_id,
            self.asked_by,
            as_signed(self.asked_at),
            digest([self.text, self.options]),
        )

    def author(self) -> str:
        return self.asked_by

    def path(self) -> str:
        return f"questions/{self.id}.json"


class Answer(NamedTuple):
    question_id: str
    project_id: str
    answer: str
    by: str
    answered_at: Instant
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines(
            "ferryman-answer-v1",
            self.question_id,
            self.project_id,
            self.by,
            as_signed(self.answered_at),
            self.answer,
        )

    def author(self) -> str:
        return self.by

    def path(self) -> str:
        return f"questions/{self.question_id}.answer.json"
