"""`stubble run`: one client, behind a proxy that lasts as long as the client does."""

import logging
import os
import shutil
import sys
import time
from collections import Counter
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from offload import StubbleError
from offload.text import counted, printable
from stubble.cli.proxy import Budget, Shadow, UpstreamUrl, proxy_config, proxy_pool
from stubble.cli.store_options import StoreDirectory
from stubble.errors import needs_extra
from stubble.projects import project_root

if TYPE_CHECKING:
    from stubble.integrations.pool import Pool
    from stubble.report import Report
    from stubble.savings import Savings

_NOT_FOUND = 127
_WARNINGS_SHOWN = 5


def run_client(
    command: Annotated[
        list[str],
        typer.Argument(metavar="CLIENT [ARGUMENTS]...", help="claude, codex, opencode, gemini or any other command."),
    ],
    upstream: UpstreamUrl = None,
    budget: Budget = None,
    directory: StoreDirectory = None,
    shadow: Shadow = False,
) -> None:
    """Run a coding client, or any command, through stubble.

    stubble's own options come first. All that follows the client's name goes to the client.
    """
    from offload.backends.directory import project_folder
    from stubble.integrations.proxy import child
    from stubble.integrations.proxy.clients import point_at_proxy
    from stubble.integrations.proxy.clients.launch import Launch
    from stubble.integrations.proxy.routes import Upstream
    from stubble.stores import all_folders, directory_of

    _check_extra()
    config = proxy_config(budget, directory, shadow)
    summary, project = _Summary(), project_root()
    if (program := shutil.which(command[0])) is None:
        print(f"stubble: {printable(command[0])} was not found on PATH, or cannot be run.", file=sys.stderr)
        raise typer.Exit(_NOT_FOUND)
    chosen = None if upstream is None else Upstream(upstream)
    launch = Launch(program, command[1:], dict(os.environ), project_folder(directory_of(config), project), chosen)
    if directory is not None:  # The client runs `stubble status`, which must find the same store.
        launch.environment["STUBBLE_DIRECTORY"] = str(config.directory.absolute())
    logging.basicConfig(handlers=[summary])
    try:
        directory_of(config).create()
        launch.store.mkdir(mode=0o700, exist_ok=True)  # A client may refuse to be given a folder that does not exist.
        launch.elsewhere = [folder for _, folder in all_folders(config) if folder.parent != launch.store]
    except (OSError, StubbleError) as error:
        summary.warnings[f"The store cannot be used, so results stay as they are. {error}"] += 1

    with launch.cleanup:
        point_at_proxy(launch)
        with child.started([program, *launch.arguments], launch.environment) as client:
            # The ports are open already, so the client can start while these slow imports run.
            from stubble.integrations.proxy.app import Proxy
            from stubble.integrations.proxy.conversations import KnownClient
            from stubble.integrations.proxy.server import serving

            pool = proxy_pool(config, budget, shadow, summary.add)
            known = KnownClient(project, launch.compacts_at, launch.network)
            proxies = {
                port: Proxy(pool, upstream, single_user=True, client=known) for port, upstream in launch.ports.items()
            }
            with serving(proxies):
                exit_code = child.wait(client)
    print(printable(summary.text(pool)), file=sys.stderr)
    raise typer.Exit(exit_code)


def _check_extra() -> None:
    """Fails before the client is started, without taking the time to import the packages."""
    with needs_extra("proxy"):
        for name in ("prometheus_client", "psutil", "starlette", "uvicorn"):
            if find_spec(name) is None:
                raise ModuleNotFoundError(f"No module named {name!r}")


class _Summary(logging.Handler):
    """What is said when the client ends. Warnings wait until then, since the client draws on the whole terminal."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.addFilter(lambda record: not record.name.startswith("pypdf"))  # It warns of each flaw that it mends.
        self.warnings: Counter[str] = Counter()
        self._served: set[str] = set()
        self._took_out = False
        self._started = time.time()

    def emit(self, record: logging.LogRecord) -> None:
        self.warnings[record.getMessage()] += 1

    def add(self, conversation_id: str, report: "Report") -> None:
        self._served.add(conversation_id)
        if report.withheld or report.freed or report.edited:
            self._took_out = True

    def text(self, pool: "Pool") -> str:
        lines = []
        for warning, times in self.warnings.most_common(_WARNINGS_SHOWN):
            if times > 1:
                warning += f" ({times} times)"
            lines.append(f"warning: {warning}")
        if self._served:
            lines.append(self._savings(pool))
        else:
            lines.append("No request to a model was prepared, so nothing was saved.")
        return "\n".join(f"stubble: {line}" for line in lines)

    def _savings(self, pool: "Pool") -> str:
        """Of this run's calls alone, since a client may have resumed an earlier conversation."""
        from stubble.ledger.stored import conversation_with_id
        from stubble.savings.stored import priced_calls, total_of

        try:
            served = {each: conversation_with_id(each, pool.config) for each in self._served}
            total = total_of(priced_calls(filter(None, served.values()), pool.config, since=self._started))
            for conversation_id, stored in served.items():
                if not stored:  # Its calls are only in memory.
                    total = sum((each.savings() for each in pool.in_memory(conversation_id)), total)
        except StubbleError as error:
            return f"The savings cannot be read. {error}"
        if total.spent_tokens and not total.calls:
            return f"The client only compacted its history{_cost(total)}."
        if not total.calls:
            return "No call was counted, so nothing was saved."
        if not self._took_out:
            return f"Nothing needed to be taken out of {counted(total.calls, 'call')}{_cost(total)}."
        return f"{total}\n`stubble savings` adds up every run.".removeprefix("stubble ")


def _cost(total: "Savings") -> str:
    from stubble.savings.totals import in_dollars

    if total.spent_usd is None or total.unpriced_models:
        return ""
    return f", which cost {in_dollars(total.spent_usd + (total.output_usd or 0))} at list prices"
