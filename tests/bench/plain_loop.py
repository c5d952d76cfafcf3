"""The baseline for a scan: read, parse and verify every task file, with none of our code and none of our checks."""

import json
import os
import sys
from hashlib import sha256
from pathlib import Path

from nacl.signing import VerifyKey

SIGNED = {
    "order": ("id", "project_id", "issued_by", "assigned_to", "created_at", "requires_review", "payload"),
    "result": ("order_id", "agent", "revision", "submitted_at", "payload"),
    "review": ("order_id", "revision", "reviewer", "reviewed_at", "accepted", "notes"),
}


def item(name, value):
    if name == "payload":
        return sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    if name.endswith("_at"):
        return value.replace("Z", "+00:00")
    return "" if value is None else value if isinstance(value, str) else str(value).lower()


channel = Path(sys.argv[1])
members = [json.loads(file.read_bytes()) for file in (channel / "agents").iterdir()]
keys = {member["name"]: VerifyKey(bytes.fromhex(member["public_key"])) for member in members}
for task in os.scandir(channel / "tasks"):
    for file in os.scandir(task):
        with open(file, "rb") as content:
            record, kind = json.load(content), file.name.partition(".")[0]
        if kind in SIGNED:
            text = "\n".join([f"ferryman-{kind}-v1", *(item(name, record.get(name)) for name in SIGNED[kind])])
            keys[record["signed_by"]].verify(text.encode(), bytes.fromhex(record["signature"]))
