"""An MCP server on standard input and output, with one tool for agents to find."""

import json
import sys

TOOL = {
    "name": "tide",
    "description": "Gives the tide table of a harbour.",
    "inputSchema": {"type": "object", "properties": {"days": {"type": "integer"}}},
    "annotations": {"readOnlyHint": True},
}


def answer(method, parameters):
    if method == "initialize":
        facts = {"capabilities": {"tools": {}}, "serverInfo": {"name": "sea", "version": "1"}}
        return {"result": facts | {"protocolVersion": parameters["protocolVersion"]}}
    if method == "tools/list":
        return {"result": {"tools": [TOOL]}}
    if method == "tools/call":
        text = f"High water for {parameters['arguments']['days'] * 24} hours."
        return {"result": {"content": [{"type": "text", "text": text}]}}
    return {"error": {"code": -32601, "message": "No such method."}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
