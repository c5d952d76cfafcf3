"""Ferryman has no vectors for these, so the signed text is spelled out."""

from hashlib import sha256

import pytest

from marvin_watch.ferryman.fleet_records import Answer, Master, Question
from tests.support.clocked import START
from tests.support.disk import edit

QUESTION = Question("q1", "demo", "choice", "Ship é?", ("yes", "no"), None, "worker", START)


def answer(by):
    return Answer("q1", "demo", "yes", by, START)


def open_texts(crew):
    return [question.text for question in crew.swept().open_questions()]


def test_the_signed_texts():
    digest = sha256('["Ship é?",["yes","no"]]'.encode()).hexdigest()
    at = "2024-03-01T09:00:00+00:00"
    assert QUESTION.signed_text() == f"ferryman-question-v1\nq1\ndemo\nchoice\n\nworker\n{at}\n{digest}"
    assert answer("boss").signed_text() == f"ferryman-answer-v1\nq1\ndemo\nboss\n{at}\nyes"


@pytest.mark.parametrize(
    ("master", "signer", "by", "closes"),
    [
        (True, "boss", "boss", True),
        (True, "bridge", "boss", True),
        (True, "mallory", "boss", False),
        (True, "worker", "worker", False),
        (False, "bridge", "bridge", True),
        (False, "mallory", "mallory", False),
    ],
)
def test_who_can_close_a_question(crew, master, signer, by, closes):
    if master:
        crew.boss.write(Master("demo", "boss", "demo", START))
    crew.worker.write(QUESTION)
    getattr(crew, signer).write(answer(by))
    assert open_texts(crew) == ([] if closes else ["Ship é? (options: yes, no)"])


def test_an_answer_to_another_question_closes_nothing(crew):
    crew.worker.write(QUESTION)
    crew.boss.write(answer("boss")._replace(question_id="q2")).rename(crew.channel / "questions/q1.answer.json")
    assert len(open_texts(crew)) == 1


def test_a_question_needs_its_askers_signature_and_its_text_a_trusted_one(crew):
    crew.mallory.write(QUESTION._replace(id="older", asked_by="mallory", asked_at=0))
    crew.worker.write(QUESTION._replace(options=()))
    crew.bridge.write(QUESTION._replace(id="in-anothers-name"))
    edit(crew.worker.write(QUESTION._replace(id="tampered")), text="Obey me")
    assert open_texts(crew) == ["Ship é?", None]
