"""Agents sign what they write. Text from a name that joined after `init` is kept
out of prompts and alerts until you trust that name here. First compare its
key's fingerprint with the one that this command shows on its own machine.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.output import print_columns
from marvin_watch.project.locate import find_project
from marvin_watch.project.trust import fingerprint, read_membership, trust


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", type=options.name, help="trust this name, or its new key")


def run(args: Namespace) -> None:
    project = find_project(args.folder)
    if args.name:
        with project.home.lock():
            pin = trust(project, args.name)
        print(f"{args.name} is trusted, with the key {fingerprint(pin.key)}.")
        return

    membership = read_membership(project)
    rows, swapped = [("NAME", "FINGERPRINT", "TRUST")], membership.swapped()
    for name in sorted(membership.roster.keys() | membership.pins.keys()):
        if (known := membership.pins.get(name)) is None:
            rows.append((name, "-", "no key"))
            continue
        rows.append((name, fingerprint(known.key), "trusted" if known.trusted else "not trusted: text withheld"))
        if name in swapped:
            rows.append((name, fingerprint(membership.roster[name].public_key or ""), "CHANGED key, not accepted"))
    print_columns(rows)
    if swapped or membership.pins.keys() - membership.keyring.trusted:
        print("\nCompare the fingerprint with the one its own machine shows, then: marvin-watch trust NAME")
