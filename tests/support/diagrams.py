"""The docs' diagrams, drawn from the policy's tables."""

import re
from itertools import pairwise

from marvin_watch.policy.endings import WHY_STOPPED
from marvin_watch.policy.run import PHASES, Phase
from marvin_watch.policy.verdict import CASES, State

# `judge` asks these before there is a holder to put to its table.
_FIRST = (("the channel cannot be read", None, (State.BLIND,)), ("nobody has held Marvin", None, (State.VACANT,)))


def verdict():
    yield "flowchart TD"
    for number, (question, _, states) in enumerate((*_FIRST, *CASES), 1):
        if number > 1:
            yield f"q{number - 1} -- no --> q{number}"
        yield f'q{number}["{question.capitalize().replace("marvin", "Marvin")}?"] -- yes --> ' + " & ".join(
            f"{state}([{state}])" for state in states
        )


def run():
    yield "stateDiagram-v2"
    yield from (f"{phase}: {phase} ({row.meaning})" for phase, row in PHASES.items())
    usual = [phase for phase in PHASES if phase is not Phase.STOPPING]
    yield from (f"{one} --> {other}" for one, other in pairwise(["[*]", *usual, "[*]"]))
    for phase, row in PHASES.items():
        if row.stops:
            yield f"{phase} --> {Phase.STOPPING}: " + "<br>".join(WHY_STOPPED[why] for why in row.stops)
    yield f"{Phase.WORKING} --> {Phase.ENDED}"
    yield f"{Phase.STOPPING} --> {Phase.ENDED}"


def redrawn(page):
    """The page, with each Mermaid block that names a diagram drawn afresh."""

    def block(match):
        kind, *lines = {"verdict": verdict, "run": run}[match[1]]()
        note = f"%% {match[1]}: drawn from marvin_watch/policy/{match[1]}.py by `make generated`"
        return "\n".join(["```mermaid", note, kind, *(f"    {line}" for line in lines), "```"])

    return re.sub(r"```mermaid\n%% (\w+).*?^```", block, page, flags=re.DOTALL | re.MULTILINE)
