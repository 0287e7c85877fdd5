"""Adding to a request in the places that both `messages.create` and `beta.messages.create` accept."""

from collections.abc import Iterable
from typing import Any

from stubble.formats.plain import Json

BETA_HEADER = "anthropic-beta"


def with_betas(request: Json, betas: Iterable[str]) -> Json:
    """The SDK lets this header override `betas`, so it repeats those too."""
    headers = dict(request.get("extra_headers") or {})
    own = [headers.pop(name) for name in list(headers) if name.lower() == BETA_HEADER]
    named = [beta.strip() for value in own if isinstance(value, str) for beta in value.split(",")]
    headers[BETA_HEADER] = ",".join(dict.fromkeys(filter(None, [*(request.get("betas") or ()), *named, *betas])))
    return {**request, "extra_headers": headers}


def with_setting(request: Json, name: str, value: Any, *, beta_only: bool = False) -> Json:
    extra = request.get("extra_body") or {}
    if beta_only or name in extra:
        return {**request, "extra_body": {**extra, name: value}}
    return {**request, name: value}


def without_settings(request: Json, names: Iterable[str]) -> Json:
    dropped = set(names)
    extra = {name: value for name, value in (request.get("extra_body") or {}).items() if name not in dropped}
    return {**{name: value for name, value in request.items() if name not in dropped}, "extra_body": extra}
