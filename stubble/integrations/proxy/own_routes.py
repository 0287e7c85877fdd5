"""The routes that the proxy answers itself. Any other path is relayed."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from offload import tool_definition
from stubble.formats import FORMATS
from stubble.integrations.proxy.admission import Refused


def own_response(request: Request) -> Response | None:
    if request.method == "GET" and request.scope["path"] == "/stubble/tool":
        return _tool(request.query_params.get("format"))
    return None


def _tool(format: str | None) -> Response:
    """The retrieval tool's definition in one format, or else in each."""
    definitions = {name: each.tool(tool_definition()) for name, each in FORMATS.items()}
    if format is None:
        return JSONResponse(definitions)
    if format not in definitions:
        raise Refused(400, f"The format must be one of: {', '.join(definitions)}.")
    return JSONResponse(definitions[format])
