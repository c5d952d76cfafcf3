"""What a preset may do, and which of our commands are open to it."""

from enum import StrEnum

# Marks a successor below `full`. The command line then refuses all but the holder's commands.
ACCESS_VARIABLE = "MARVIN_WATCH_ACCESS"
HOLDER_COMMANDS = ("brief", "beat", "take", "release", "done", "resume", "list", "status", "history")
# For a CLI whose rules cannot deny "all the rest". The mark does that, so this list may lag.
HUMAN_COMMANDS = (
    *("run", "trust", "hooks", "service", "watch", "init", "demo", "doctor", "test-alert"),
    *("pause", "unpause", "ack", "wake", "tell", "stop", "take-back", "web", "report", "logs", "diff", "undo"),
)


class Access(StrEnum):
    ORCHESTRATE = "orchestrate"
    WORK = "work"
    FULL = "full"
