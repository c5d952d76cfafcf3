"""Keeps an orchestrator agent's memory, sees it die, alerts the human and starts a successor."""

__version__ = "0.3.0"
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
