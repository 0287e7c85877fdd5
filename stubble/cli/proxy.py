"""`stubble proxy`: a proxy that any number of clients can be pointed at. `stubble run` shares its options."""

import logging
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from offload.text import printable
from stubble.cli.store_options import StoreDirectory
from stubble.settings_file import parse_size

if TYPE_CHECKING:
    from stubble.config import Config
    from stubble.integrations.pool import OnReport, Pool
    from stubble.report import Report

logger = logging.getLogger("stubble")

UpstreamUrl = Annotated[
    str | None,
    typer.Option("--upstream", metavar="URL", help="The provider's origin, without /v1, if it is not the usual one."),
]
Budget = Annotated[
    str | None, typer.Option("--budget", metavar="N", help="The most tokens that a prompt may have, such as 200k.")
]
Shadow = Annotated[bool, typer.Option("--shadow", help="Change nothing, and only measure what stubble would save.")]


def proxy(
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The port. 0 takes a free one.")] = 8787,
    upstream: UpstreamUrl = None,
    budget: Budget = None,
    directory: StoreDirectory = None,
    shadow: Shadow = False,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A host name by which clients reach the proxy.")
    ] = None,
    shared_ids: Annotated[
        bool, typer.Option("--shared-ids", help="Let any API key reach any conversation, so that ids outlast a key.")
    ] = False,
    drain_seconds: Annotated[
        int, typer.Option(metavar="N", min=0, help="How long replies may go on once the proxy is told to stop.")
    ] = 600,
) -> None:
    """Serve stubble as a proxy in front of a provider's API.

    Give its address to any client as the base URL.
    """
    from stubble.integrations.proxy.app import Proxy
    from stubble.integrations.proxy.routes import Upstream, own_provider
    from stubble.integrations.proxy.server import serving
    from stubble.integrations.proxy.sockets import listen, origin_of

    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logger.setLevel(logging.INFO)

    pool = proxy_pool(proxy_config(budget, directory, shadow), budget, shadow, _log_edits)
    choose = own_provider if upstream is None else Upstream(upstream).choose
    app = Proxy(pool, choose, allowed_hosts=[host, *(allow_host or ())], shared_ids=shared_ids)

    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: stopping.set())
    with listen(host, port) as listener, serving({listener: app}, grace_seconds=drain_seconds):
        print(f"stubble is listening on {origin_of(listener)}", file=sys.stderr)
        while not stopping.wait(1):  # Windows does not deliver Ctrl-C to a wait that has no end.
            pass
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        logger.info("Stopping. Replies under way have %d seconds to finish. Ctrl-C stops at once.", drain_seconds)


def proxy_config(budget: str | None, directory: Path | None, shadow: bool) -> "Config":
    from stubble.config import Config

    return Config(**_given(budget, directory, shadow))


def proxy_pool(config: "Config", budget: str | None, shadow: bool, on_report: "OnReport") -> "Pool":
    """Starts from `config` and follows the settings files from then on. The options still win over those."""
    from stubble.config.live import LiveConfig
    from stubble.integrations.pool import ReloadingPool

    return ReloadingPool(LiveConfig(config, _given(budget, None, shadow)), on_report=on_report)


def _given(budget: str | None, directory: Path | None, shadow: bool) -> dict[str, Any]:
    given: dict[str, Any] = {}
    if budget is not None:
        try:
            given["budget"] = parse_size(budget)
        except ValueError as error:
            raise typer.BadParameter(str(error), param_hint="--budget") from None
    if directory is not None:
        given["directory"] = directory
    if shadow:
        given["mode"] = "shadow"
    return given


def _log_edits(conversation_id: str, report: "Report") -> None:
    if report.edited or report.offloaded:
        logger.info("%s: %s", conversation_id, str(report).partition("\n")[0])


class _PrintableFormatter(logging.Formatter):
    """Ids and errors come from clients, and must not be able to steer the terminal."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))
