"""Stores in a folder, and what can be seen of them from outside."""

from offload import Directory, FolderBackend, Store


def folder_store(directory: Directory, conversation: str = "conversation", **caps: int) -> Store:
    return Store(FolderBackend(directory, directory.folder_of(conversation)), **caps)


def sizes_on_disk(store: Store) -> dict[str, int]:
    """Every file beside the index, strays included."""
    return {path.name: path.stat().st_size for path in store.backend.folder.iterdir() if path.is_file()}
