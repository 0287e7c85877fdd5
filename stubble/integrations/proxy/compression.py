"""Reading compressed bodies. The proxy relays the bytes as they came, and reads a copy."""

import sys
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

from stubble.integrations.proxy.admission import MAX_BODY_BYTES, check_size

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": partial(zlib.decompressobj, zlib.MAX_WBITS | 16),
    "deflate": zlib.decompressobj,
    "zstd": zstd.ZstdDecompressor,
}


def readable_encodings(accepted: str) -> str:
    """An Accept-Encoding header without the encodings in which a reply's usage could not be read."""
    offers = (offer.strip() for offer in accepted.split(","))
    return ", ".join(offer for offer in offers if offer.partition(";")[0] in _DECOMPRESSORS) or "identity"


class Decoder:
    """Decompresses one body, chunk by chunk. Raises `Refused` as soon as the body outgrows the limit."""

    def __init__(self, content_encoding: str | None) -> None:
        self._encoding = (content_encoding or "identity").lower()
        self._decompressor: Any = None
        self._size = 0

    def decode(self, chunk: bytes) -> bytes:
        if self._encoding == "identity":
            return chunk
        if self._encoding not in _DECOMPRESSORS:
            raise ValueError(f"the content encoding {self._encoding!r:.40} is not supported")
        parts = []
        while chunk:
            # A body may be several compressed frames in a row, and a decompressor reads only one.
            if self._decompressor is None or self._decompressor.eof:
                self._decompressor = _DECOMPRESSORS[self._encoding]()
            parts.append(self._decompressor.decompress(chunk, MAX_BODY_BYTES + 1 - self._size))
            self._size += len(parts[-1])
            check_size(self._size)
            chunk = self._decompressor.unused_data
        return b"".join(parts)
