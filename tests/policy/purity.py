"""Holds a function to being pure, by watching it run: imports alone miss what it reaches through another module."""

import gc
import sys
from copy import copy

from marvin_watch.memory.situation import Arrivals
from marvin_watch.policy.state import PolicyState
from tests.simulation.world import World

_SUPPLIED_CLOCKS = (World.read_clock.__code__, World.read_uptime.__code__)
_IMPURE_MODULES = {"time", "posix", "nt", "io", "_io", "_socket"}
_IMPURE_METHODS = {"datetime.now", "datetime.utcnow", "datetime.today", "date.today", "Random.random"}
_ONLY_SPELLS = {"localtime", "gmtime", "strftime", "fspath"}


def purely(function):
    def watched(*arguments):
        def note(frame, event, called):
            if event == "c_call":
                calls.add((called.__module__, called.__qualname__))
            elif frame.f_code in _SUPPLIED_CLOCKS:
                calls.add(("time", frame.f_code.co_name))

        calls, before, profile = set(), _contents(arguments), sys.getprofile()
        gc.disable()  # A collection would run other code's callbacks and finalizers.
        sys.setprofile(note)
        try:
            result = function(*arguments)
        finally:
            sys.setprofile(profile)
            gc.enable()
        impure = [
            name
            for module, name in calls
            if name in _IMPURE_METHODS or (module in _IMPURE_MODULES and name not in _ONLY_SPELLS)
        ]
        assert not impure, f"{function.__name__} calls {impure}"
        assert _contents(arguments) == before, f"{function.__name__} changed its arguments"
        return result

    return watched


def _contents(arguments):
    changeable = (each for each in arguments if isinstance(each, Arrivals | PolicyState))
    return [copy(value) for each in changeable for value in vars(each).values()]
