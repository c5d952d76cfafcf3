"""A run's id, which names its folder and its log: the instant of its launch, a dash and its successor."""

_LONGEST_NAME = 40


def run_id(launched: int, successor: str) -> str:
    return f"{launched}-{successor[:_LONGEST_NAME]}"


def is_run_id(text: str) -> bool:
    return text.partition("-")[0].isdecimal()


def launch_of(run: str) -> int:
    return int(run.partition("-")[0])


def successor_of(run: str) -> str:
    """A long name is cut."""
    return run.partition("-")[2]


def is_run_of(run: str, successor: str) -> bool:
    return successor_of(run) == successor[:_LONGEST_NAME]
