from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.memory import notes


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    options.add_note(parser)


def run(args: Namespace) -> None:
    with options.writer_for(args) as writer:
        released = writer.release(notes.release_note(args.note))
    print(f"{writer.agent} released Marvin. The brief stays." if released else "You do not hold Marvin; it is free.")
