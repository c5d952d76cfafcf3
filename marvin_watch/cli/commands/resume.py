import time
from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.output import print_json, scan_progress
from marvin_watch.handoff.budget import DEFAULT_CHARS, FEWEST_CHARS
from marvin_watch.handoff.data import handoff_data
from marvin_watch.handoff.markdown import handoff
from marvin_watch.memory.survey import survey_once
from marvin_watch.memory.terms import own_token


def arguments(parser: ArgumentParser) -> None:
    options.add_reading(parser)
    parser.add_argument(
        "--max-chars",
        metavar="N",
        type=options.checked(_size),
        default=DEFAULT_CHARS,
        help=f"the size to fit (default {DEFAULT_CHARS})",
    )


def run(args: Namespace) -> None:
    with scan_progress() as progress:
        survey = survey_once(options.project_to_read(args), time.time_ns(), progress)
    if args.json:
        print_json(handoff_data(survey))
    else:
        token = own_token()
        print(handoff(survey, args.max_chars, for_holder=bool(token) and token == survey.situation.local.token), end="")


def _size(text: str) -> int:
    if not text.isdecimal() or int(text) < FEWEST_CHARS:
        raise ValueError(f"must be a whole number, {FEWEST_CHARS} or more")
    return int(text)
