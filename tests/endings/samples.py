from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from marvin_watch.base.times import SECOND

SAMPLES = Path(__file__).parents[1] / "data/agent-samples"
MADRID = ZoneInfo("Europe/Madrid")


def at(text: str) -> int:
    """An ISO time, in UTC unless it says otherwise."""
    return int(datetime.fromisoformat(text if "+" in text else f"{text}Z").timestamp()) * SECOND


def sample(name: str) -> str:
    return (SAMPLES / name).read_text(encoding="utf-8")


NOW = at("2026-12-25 11:40")  # A Friday, when the samples were captured.
