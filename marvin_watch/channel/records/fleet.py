"""Records outside the task folders: the master, messages and questions."""

from typing import Any, NamedTuple

from marvin_watch.channel.codec import REQUIRED, Names
from marvin_watch.channel.signatures import lines
from marvin_watch.channel.strict_json import digest
from marvin_watch.channel.timestamps import Instant, as_signed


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
