"""The routes that the proxy answers itself. Any other path is relayed."""

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from offload import tool_definition
from stubble.formats import FORMATS
from stubble.integrations.proxy.admission import Refused
from stubble.integrations.proxy.metrics import Metrics


def own_response(request: Request, metrics: Metrics) -> Response | None:
    match request.method, request.scope["path"]:
        case "GET", "/stubble/tool":
            return _tool(request.query_params.get("format"))
        case "GET" | "HEAD", "/stubble/health":
            # The store is not asked. The proxy works without it, and its outage must not take every replica away.
            return JSONResponse({"status": "ok"})
        case "GET", "/stubble/metrics":
            return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)
    return None


def _tool(format: str | None) -> Response:
    """The retrieval tool's definition in one format, or else in each."""
    definitions = {name: each.tool(tool_definition()) for name, each in FORMATS.items()}
    if format is None:
        return JSONResponse(definitions)
    if format not in definitions:
        raise Refused(400, f"The format must be one of: {', '.join(definitions)}.")
    return JSONResponse(definitions[format])
