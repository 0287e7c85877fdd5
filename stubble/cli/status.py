"""`stubble status`. Without options it takes a quicker way to the same function, in `__main__.py`."""

from stubble.cli.store_options import StoreDirectory
from stubble.integrations.status_file import print_status


def status(directory: StoreDirectory = None) -> None:
    """Print one line for a status bar: the prompt's size, the saving so far, and what stubble did last.

    It is for the conversation that Claude Code names on standard input, or else for this project's latest.
    """
    print_status(None if directory is None else str(directory))
