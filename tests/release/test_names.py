"""What release 0.1.0 offered to Python callers still imports, and takes the same arguments."""

import inspect
import json
import subprocess
import sys
import warnings
from enum import EnumType

import pytest

from marvin_watch.moves import MOVES
from tests.support.site import DATA

# "module:name": each parameter as [name, may be given by position, is required], or null if it cannot be called.
RELEASED = json.loads((DATA / "names-660b4ae.json").read_text())


def imported(place):
    module, _, name = place.partition(":")
    found = {}
    exec(f"from {module} import {name} as it", found)
    return found["it"]


def refusal(thing, parameters):
    """Why a call that was right for the release would now fail or mean something else, if it would."""
    signature = inspect.signature(thing)
    positional = [name for name, by_position, _ in parameters if by_position]
    try:
        signature.bind(**{name: name for name, _, required in parameters if required})
        signature.bind(**{name: name for name, *_ in parameters})
        bound = signature.bind_partial(*positional).arguments
    except TypeError as error:
        return str(error)
    return None if bound == {name: name for name in positional} else f"its positions are now {list(bound)}"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_released_name_imports_and_takes_the_same_arguments():
    faults = {}
    for place, parameters in RELEASED.items():
        try:
            thing = imported(place)
        except ImportError as error:
            faults[place] = str(error)
        else:
            is_enum = isinstance(thing, EnumType)  # Its signature is Python's own, and differs between versions.
            faults[place] = None if parameters is None or is_enum else refusal(thing, parameters)
    assert {place: fault for place, fault in faults.items() if fault} == {}


@pytest.mark.parametrize("changed", [lambda b, a: 0, lambda a: 0, lambda a, b: 0, lambda a, b=1, *, c: 0])
def test_a_changed_signature_would_be_noticed(changed):
    assert refusal(changed, [["a", True, True], ["b", True, False]])


def test_a_moved_name_is_the_new_one_and_warns_its_caller():
    for old, new in MOVES.items():
        if ":" in old:
            with warnings.catch_warnings(record=True) as said:
                warnings.simplefilter("always")
                assert imported(f"marvin_watch.{old}") is imported(f"marvin_watch.{new}")
            assert {(warning.category, warning.filename) for warning in said} == {(DeprecationWarning, "<string>")}
            assert new.replace(":", ".") in str(said[0].message)


def test_a_name_in_a_moved_module_warns():
    with pytest.warns(DeprecationWarning, match=r"marvin_watch\.memory\.death\.Cause is now"):
        assert imported("marvin_watch.memory.death:Cause") is imported("marvin_watch.base.death:Cause")


@pytest.mark.parametrize("place", ["marvin_watch.memory.death:Nothing", "marvin_watch.nowhere:Cause"])
def test_a_name_that_never_was_is_an_import_error(place):
    with pytest.raises(ImportError):
        imported(place)


def test_the_table_of_moves_is_not_loaded_by_our_own_modules():
    program = """
import importlib, pkgutil, sys, marvin_watch
for module in pkgutil.walk_packages(marvin_watch.__path__, "marvin_watch."):
    if module.name.rpartition(".")[2] not in ("__main__", "moves", "windows"):
        importlib.import_module(module.name)
        assert "marvin_watch.moves" not in sys.modules, module.name
assert "marvin_watch.watcher.engine" in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
