"""Reading a request's bearer token. No signature is checked: the provider does that, and refuses a forged token."""

import base64
from collections.abc import Mapping


def bearer_token(headers: Mapping[str, str]) -> str:
    return headers.get("authorization", "").rpartition(" ")[2]


def jwt_payload(token: str) -> bytes:
    """The JSON of its claims. Empty if the token is no JWT."""
    try:
        _, claims, _ = token.split(".")
        return base64.urlsafe_b64decode(claims + "==")
    except ValueError:
        return b""
