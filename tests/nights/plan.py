"""The nights: who starts the work, how it dies, and who is to carry on."""

from typing import NamedTuple

LIMIT, CONTEXT, KILL = "limit", "context", "kill"
OPTION, ANSWER, PLAN, GOAL = "option", "answer", "plan", "goal"


class Night(NamedTuple):
    name: str
    agents: tuple[str, ...]  # The first agent, then the successors in the config's order.
    deaths: tuple[str, ...]  # One for each agent but the last.
    hooks: bool = False  # The first agent is started the usual way, with installed hooks. Else under `run`.
    brief: bool = False  # The repository has our lines for AGENTS.md, so the first agent keeps a brief.
    wait: int | None = None  # Seconds until a limit resets. Else it outlasts the night.
    second_account: bool = False
    decision: str | None = None  # How the human chooses the page's name. They have then left edits in the tree, too.
    queue: bool = False  # The human has queued three more tasks.


def _pair(first: str, second: str, death: str, **how: bool) -> Night:
    return Night(f"{first}-{second}", (first, second), (death,), **how)


NIGHTS = [
    _pair("claude", "claude", CONTEXT, hooks=True),
    _pair("claude", "codex", LIMIT),
    _pair("claude", "gemini", KILL, hooks=True),
    _pair("claude", "opencode", KILL, brief=True),
    _pair("codex", "claude", LIMIT, hooks=True, brief=True),
    _pair("codex", "codex", KILL),
    _pair("codex", "gemini", CONTEXT, brief=True),
    _pair("codex", "opencode", KILL, hooks=True),
    _pair("gemini", "claude", KILL),
    _pair("gemini", "codex", LIMIT, hooks=True, brief=True),
    _pair("gemini", "gemini", KILL, hooks=True),
    _pair("gemini", "opencode", CONTEXT),
    _pair("opencode", "claude", LIMIT),
    _pair("opencode", "codex", KILL, brief=True),
    _pair("opencode", "gemini", CONTEXT, brief=True),
    _pair("opencode", "opencode", KILL),
    Night("wait", ("claude", "claude"), (LIMIT,), brief=True, wait=15),
    Night("account-claude", ("claude", "claude"), (LIMIT,), second_account=True),
    Night("account-codex", ("codex", "codex"), (LIMIT,), second_account=True),
    Night("chain", ("claude", "codex", "gemini", "opencode"), (LIMIT, KILL, CONTEXT)),
    Night("option", ("claude", "codex"), (KILL,), hooks=True, decision=OPTION),
    Night("answer-claude", ("claude", "codex"), (KILL,), decision=ANSWER),
    Night("answer-gemini", ("gemini", "codex"), (KILL,), hooks=True, decision=ANSWER),
    Night("answer-opencode", ("opencode", "codex"), (KILL,), decision=ANSWER),
    Night("plan", ("claude", "codex"), (KILL,), decision=PLAN),
    Night("goal", ("codex", "claude"), (KILL,), decision=GOAL),
    Night("queue", ("claude", "codex"), (KILL,), queue=True),
]
