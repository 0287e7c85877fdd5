"""Finding the conversation that owns a reference, for those who do not know its id."""

from contextlib import suppress
from pathlib import Path

from offload import FolderBackend, OutputEvicted, Store, UnknownReference
from offload.output import parse_reference
from stubble.config import Config
from stubble.stores import directory_of


def owner_of(ref: str, config: Config) -> FolderBackend:
    """The backend that holds the output. Where several do, the one written to last."""
    ref, directory = parse_reference(ref), directory_of(config)
    if config.redis_url:
        raise UnknownReference(f"A Redis store is not searched for ref={ref}. Name its owner with --conversation.")
    # Opening a conversation's index counts as using it, and would keep them all from expiring. So files come first.
    likely = (folder for folder in directory.folders() if _mentions(folder, ref))
    for folder in sorted(likely, key=lambda folder: folder.stat().st_mtime_ns, reverse=True):
        with suppress(UnknownReference, OutputEvicted):
            backend = FolderBackend(directory, folder)
            Store(backend).get(ref)
            return backend
    raise UnknownReference(f"No conversation in {directory.path} holds ref={ref}. It is mistyped, or was evicted.")


def _mentions(folder: Path, ref: str) -> bool:
    if any(folder.glob(f"*{ref}.txt")):
        return True
    try:
        return any(f"ref={ref}".encode() in pack.read_bytes() for pack in folder.glob("pack-*.txt"))
    except FileNotFoundError:  # Evicted by another process just now.
        return False
