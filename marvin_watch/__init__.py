"""Keeps an orchestrator agent's memory, sees it die, alerts the human and starts a successor."""

import sys

__version__ = "0.2.0"
__all__ = ["Marvin", "MarvinError", "Refused", "UsageError", "__version__"]

TYPE_CHECKING = False  # As in `typing`, which is slow to import.
if TYPE_CHECKING:
    from marvin_watch.api import Marvin
    from marvin_watch.base.errors import MarvinError, Refused, UsageError
else:

    def __getattr__(name: str) -> object:
        """Loaded when asked for: every hook call passes through this file."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from marvin_watch import api
        from marvin_watch.base import errors

        return api.Marvin if name == "Marvin" else getattr(errors, name)


def _keep_old_names(namespace: dict[str, object]) -> None:
    """For a module that has lost a released name: look it up in `moves` when someone asks for it."""

    def old_name(name: str) -> object:
        if name.startswith("__"):  # The import system's own probes must not load the table.
            raise AttributeError(name)
        from marvin_watch.moves import moved_name

        return moved_name(str(namespace["__name__"]), name)

    namespace["__getattr__"] = old_name


class _OldModules:
    """Comes last among the finders, so it is asked only for a module that is not there."""

    @staticmethod
    def find_spec(name: str, *_: object) -> object:
        if not name.startswith(f"{__name__}."):
            return None
        from marvin_watch.moves import moved_module

        return moved_module(name)


sys.meta_path.append(_OldModules)  # type: ignore[arg-type]
