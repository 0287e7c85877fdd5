"""What Chat Completions and Responses have in common: errors, breakpoints and the cache."""

import re

from tests.fakes.exchange import Json, Rejected, Request
from tests.fakes.prompt import Piece, total, without
from tests.fakes.provider import FakeProvider

SHARED_FIELDS = {
    *("model", "metadata", "moderation", "parallel_tool_calls", "prompt_cache_key", "prompt_cache_options"),
    *("prompt_cache_retention", "safety_identifier", "service_tier", "store", "stream", "stream_options"),
    *("temperature", "tool_choice", "tools", "top_logprobs", "top_p", "user"),
}
MARKERS = ("prompt_cache_breakpoint", "cache_control", "cachePoint")
WINDOW = 922_000
MAX_WRITES = 4
MINIMUM_CACHED = 1_024


class OpenAIProvider(FakeProvider):
    base_path = "/v1"

    def error_body(self, rejection: Rejected) -> Json:
        kind = {429: "rate_limit_error"}.get(rejection.status, "invalid_request_error")
        kind = "server_error" if rejection.status >= 500 else kind
        return {"error": {"message": rejection.message, "type": kind, "param": rejection.param, "code": rejection.code}}

    def use_cache(self, request: Request, pieces: list[Piece]) -> None:
        body = request.body
        request.tokens = total(pieces)
        automatic = gpt_version(body["model"]) < (5, 6)
        if automatic:
            lookups = list(range(len(pieces)))
            writes = dict.fromkeys(lookups, "24h" if body.get("prompt_cache_retention") == "24h" else "5m")
        else:
            options = body.get("prompt_cache_options") or {}
            breakpoints = [index for index, piece in enumerate(pieces) if piece.marker]
            lookups = breakpoints[-80:]
            if options.get("mode") != "explicit":
                ends = [index for index, piece in enumerate(pieces) if piece.role in ("user", "tool")]
                lookups, breakpoints = lookups + ends[-21:], sorted({*breakpoints, *ends[-1:]})
            # Older breakpoints may stay in the request; they are only read.
            writes = dict.fromkeys(breakpoints[-MAX_WRITES:], options.get("ttl", "30m"))
        scope = f"{body['model']} {body.get('prompt_cache_key')}"
        read, written = self.cache.use(pieces, lookups=lookups, writes=writes, minimum=MINIMUM_CACHED, scope=scope)
        request.cache_read = read - read % 128 if automatic else read
        request.cache_written = 0 if automatic else sum(written.values())


def gpt_version(model: str) -> tuple[int, int]:
    found = re.search(r"gpt-(\d+)(?:\.(\d+))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def unknown_parameter(path: str) -> Rejected:
    return Rejected(f"Unknown parameter: '{path}'.", code="unknown_parameter", param=path)


def require(value: Json, path: str, *names: str) -> None:
    for name in names:
        if value.get(name) is None:
            param = f"{path}.{name}".lstrip(".")
            raise Rejected(f"Missing required parameter: '{param}'.", code="missing_required_parameter", param=param)


def check_fields(body: Json, fields: set[str], ttls: tuple[str, ...]) -> None:
    require(body, "", "model")
    if extra := body.keys() - SHARED_FIELDS - fields:
        raise unknown_parameter(min(extra))
    if options := body.get("prompt_cache_options"):
        _require_breakpoint_support(body["model"], "prompt_cache_options")
        if options.get("ttl", "30m") not in ttls or options.get("mode", "implicit") not in ("implicit", "explicit"):
            raise Rejected(f"Invalid value: {options}.", code="invalid_value", param="prompt_cache_options")


def refuse_markers(value: Json, path: str, *, but: str | None = None) -> None:
    for name in MARKERS:
        if name in value and name != but:
            raise unknown_parameter(f"{path}.{name}")


def breakpoint_of(part: Json, path: str, model: str) -> tuple[Json, str | None]:
    """A content part without its breakpoint, and the breakpoint's mode."""
    refuse_markers(part, path, but="prompt_cache_breakpoint")
    marker, param = part.get("prompt_cache_breakpoint"), f"{path}.prompt_cache_breakpoint"
    if marker is not None:
        _require_breakpoint_support(model, param)
        if part.get("type") in ("output_text", "refusal"):
            raise unknown_parameter(param)
        if marker != {"mode": "explicit"}:
            raise Rejected(f"Invalid value: {marker}.", code="invalid_value", param=param)
    return without(part, "prompt_cache_breakpoint"), marker and marker["mode"]


def _require_breakpoint_support(model: str, param: str) -> None:
    if gpt_version(model) < (5, 6):
        message = f"Unsupported parameter: '{param}' is not supported with this model."
        raise Rejected(message, code="unsupported_parameter", param=param)
