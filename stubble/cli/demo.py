"""`stubble demo`: stubble at work, with no key and no network."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from stubble.cli.replay_options import Plot
from stubble.cli.view import Output, open_in_browser, save_page

if TYPE_CHECKING:
    from stubble.formats.plain import Json
    from stubble.replay import Stubble

_SEARCH = r"raise \w+Error"


def demo(plot: Plot = None, output: Output = None) -> None:
    """Show stubble at work, with no key and no network.

    A scripted agent studies Python's standard library, once with stubble and once without.
    """
    from stubble.cli.replay_display import say, show_comparison
    from stubble.cli.store_options import one_line
    from stubble.config import Config
    from stubble.replay import Stubble, compare, write_script
    from stubble.replay.demo_agent import record_demo

    if plot:
        from stubble.replay.plot import check_destination, save_plot

        check_destination(plot)
    # The demo shows the defaults, whatever settings apply in this folder.
    config = Config.model_construct()
    say("A scripted agent answers six questions by searching, reading and running Python's standard library.\n")
    script = write_script(record_demo(), config, warn=say)
    stubble = Stubble(script.transcript, config)
    comparison = compare(script, stubble)
    show_comparison([comparison])

    ref, stub = _first_masked_read(stubble.last_request)
    say("\nOne of the stubs that the model sees in place of an old result:", "bold")
    say(stub, "cyan")
    arguments = {"ref": ref, "grep": _SEARCH, "context": 0}
    say(f"\nWhat it gets back from read_output({arguments}):", "bold")
    say(stubble.conversation.read_output(arguments), "cyan")
    if plot:
        save_plot(comparison, config.bands, plot)
        say(one_line(f"Wrote {plot}."))
    _offer_page(stubble, output)


def _offer_page(stubble: "Stubble", output: Path | None) -> None:
    from stubble.stores import new_page

    if output:
        print(f"\nWrote {save_page(_page(stubble), output)}.")
    elif not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):  # Nobody is there to answer a question.
        print("\nTo see each edit on a page, as `stubble view` shows it: stubble demo --output demo.html")
    elif typer.confirm("\nOpen a page that shows each edit, as `stubble view` does?", default=True):
        path = save_page(_page(stubble), new_page(stubble.conversation.config, "demo"))
        print(path)
        open_in_browser(path)


def _page(stubble: "Stubble") -> str:
    from stubble.ledger.stored import StoredConversation
    from stubble.view.page import page_of

    return page_of(StoredConversation("demo", "demo", stubble.backend), stubble.conversation.config, is_demo=True)


def _first_masked_read(request: "Json") -> tuple[str, str]:
    """Its reference and its stub."""
    from stubble.formats import FORMATS

    texts = (block.text for message in request["messages"] for block in FORMATS["anthropic"].read(message).blocks)
    return next((found[1], text) for text in texts if (found := re.match(r"\[Read: .*masked, ref=(\w+)", text)))
