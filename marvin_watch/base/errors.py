"""Faults that the user can mend. Their message names the cause and the remedy."""

STOP = "Stop issuing orders."  # The remedy for an agent that is refused.


class MarvinError(Exception):
    exit_code = 1
    label = ""  # Printed before the message, for hooks: they see a command's output and not its exit code.

    def __init__(self, cause: str = "", remedy: str = "") -> None:
        """A cause that ends in a line break puts the remedy on a line of its own."""
        space = " " if remedy and not cause.endswith("\n") else ""
        super().__init__(cause + space + remedy)
        self.cause, self.remedy = cause.rstrip("\n"), remedy


class UsageError(MarvinError):
    exit_code = 2


class Refused(MarvinError):
    """Someone else holds Marvin."""

    exit_code = 3
    label = "refused: "


def as_ours(error: MarvinError | OSError) -> MarvinError:
    if isinstance(error, MarvinError):
        return error
    return MarvinError(f"{describe(error)}.", "Check the path, its permissions and the free space.")


def describe(error: Exception) -> str:
    """The error in words, with the file's name where the system gave one."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
