"""One delivery through Apprise, in a process of its own.

So a server that hangs can be cut off, and the watcher never carries Apprise's memory. The request comes on
standard input, since arguments are public. What is printed is ours, since Apprise's messages can quote the URL.
"""

import json
import re
import sys

import apprise


def main() -> str | None:
    request = json.load(sys.stdin)
    service = apprise.Apprise()
    if not service.add(request["url"]):
        return "Apprise does not accept this URL; check its scheme and parts"
    if "body" not in request:
        return None
    result = service.notify(request["body"], request["title"], request["tone"], body_format="text")
    if result:
        return None
    said = " ".join(entry.message for entry in result.logs())
    if status := re.search(r"error=(\d{3})\b", said):
        return f"the server answered {status[1]}"
    return "could not connect to the server" if "onnection" in said else "the service did not take it"


if __name__ == "__main__":
    print(json.dumps(main()))
