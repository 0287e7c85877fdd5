"""Learning from a reply while it is relayed."""

import logging
from collections.abc import Mapping

from stubble.errors import cause_of
from stubble.formats import format_named
from stubble.formats.streams import JsonReader
from stubble.integrations.intercept.interceptor import InterceptedTrip
from stubble.integrations.proxy.compression import Decoder
from stubble.threads import in_thread

logger = logging.getLogger("stubble")


class Listener:
    """Trouble here ends the learning, and never the reply."""

    def __init__(self, trip: InterceptedTrip, headers: Mapping[str, str]) -> None:
        is_stream = trip.body.get("stream") or "text/event-stream" in headers.get("content-type", "")
        self._reader = format_named(trip.format).stream_reader() if is_stream else JsonReader()
        self._decoder = Decoder(headers.get("content-encoding"))
        self._trip = trip
        self._has_failed = False

    async def hear(self, chunk: bytes, *, is_last: bool) -> None:
        if self._has_failed:
            return
        try:
            snapshots = self._reader.feed(self._decoder.decode(chunk)) + (self._reader.finish() if is_last else [])
            if snapshots:
                await in_thread(self._trip.learn, snapshots)
        except Exception as error:
            self._has_failed = True
            logger.warning("The usage of a response was not counted. %s", cause_of(error))
