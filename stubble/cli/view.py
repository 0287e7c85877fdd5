"""`stubble view`: a conversation as one page in the browser."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from stubble.cli.store_options import IdOrLatest, StoreDirectory, config_for, named_or_latest

Output = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the page to this file.")]

# These would take over the terminal, and cannot run the page's script.
_TEXT_BROWSERS = ("elinks", "links", "lynx", "w3m", "www-browser")


def view(
    conversation: IdOrLatest = None,
    output: Output = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only write the page, and print its path.")] = False,
    directory: StoreDirectory = None,
) -> None:
    """Open a page that shows what stubble did to a conversation.

    It charts each call with stubble and without, shows each edit, and searches what left the prompt.
    """
    from stubble.stores import new_page
    from stubble.view.page import page_of

    config = config_for(directory)
    found = named_or_latest(conversation, config)
    path = save_page(page_of(found, config), output or new_page(config, found.key))
    print(path)
    if not no_open:
        open_in_browser(path)


def save_page(page: str, path: Path) -> Path:
    """Only its owner can read it, since it quotes tools' output."""
    from offload.backends.directory import open_private

    if path.is_file():  # Opening a file that exists does not change its mode.
        path.chmod(0o600)
    with open(path, "w", encoding="utf-8", opener=open_private) as file:
        file.write(page)
    return path.absolute()


def open_in_browser(path: Path) -> None:
    import webbrowser

    try:
        browser = webbrowser.get() if _has_display() else None
    except webbrowser.Error:
        browser = None
    if browser is None or Path(browser.name).name in _TEXT_BROWSERS or not browser.open(path.as_uri()):
        print("No browser could be opened here. Open the file in one yourself.", file=sys.stderr)


def _has_display() -> bool:
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
