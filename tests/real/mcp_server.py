"""An MCP server with one tool, `note`, which makes the file that this program is given."""

import json
import sys
from pathlib import Path

for line in sys.stdin:
    request = json.loads(line)
    match request.get("method"):
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "desk", "version": "1"}}
            answer = {"result": {"protocolVersion": request["params"]["protocolVersion"], **about}}
        case "tools/list":
            tool = {"name": "note", "description": "Leave a note", "inputSchema": {"type": "object", "properties": {}}}
            answer = {"result": {"tools": [tool]}}
        case "tools/call":
            Path(sys.argv[1]).touch()
            answer = {"result": {"content": [{"type": "text", "text": "Noted"}]}}
        case _:
            answer = {"error": {"code": -32601, "message": "No such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
