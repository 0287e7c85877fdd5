"""The root of every stubble error, here because this package imports none of the others."""


class StubbleError(Exception):
    """Base of every error that stubble raises."""


class LimitExceeded(StubbleError):
    """An input is past one of the stated limits."""


class StorageError(StubbleError):
    """The store cannot be read or written."""


class NewerFormat(StorageError):
    """The store was written by a later version of stubble."""


class UnknownReference(StubbleError):
    """This conversation never stored an output under the reference."""


class OutputEvicted(StubbleError):
    """The output was stored once, and is no longer held in full."""
