"""What HTTP asks a proxy to do with headers (RFC 9110, sections 5.3 and 7.6.1)."""

from collections.abc import Iterable, Sequence

Line = tuple[bytes, bytes]

# These describe one connection and not the message. So does any that the Connection header names.
_HOP_BY_HOP = (
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("te", "trailer", "transfer-encoding", "upgrade"),
)


def joined(lines: Iterable[Line]) -> list[Line]:
    """One line for each of a request's headers. Anthropic's Go SDK, for one, sends a line for each beta."""
    values: dict[bytes, list[bytes]] = {}
    # A gateway may repeat a line that the client sent, and a key written twice would be another key.
    for name, value in dict.fromkeys(lines):
        values.setdefault(name, []).append(value)
    return [(name, _separator(name).join(each)) for name, each in values.items()]


def end_to_end(lines: Sequence[Line], *also_dropped: str) -> list[Line]:
    """The lines that are passed on."""
    dropped = {name.encode() for name in (*_HOP_BY_HOP, *also_dropped)}
    for name, value in lines:
        if name.lower() == b"connection":
            dropped.update(option.strip() for option in value.lower().split(b","))
    return [(name, value) for name, value in lines if name.lower() not in dropped]


def _separator(name: bytes) -> bytes:
    if name == b"cookie":
        return b"; "
    return b", "
