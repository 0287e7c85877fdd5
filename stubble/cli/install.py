"""`stubble install` and `stubble uninstall`: putting a client behind stubble for good, and taking it out again."""

import json
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from offload import StubbleError
from offload.text import printable
from stubble.cli.hook import own_command
from stubble.cli.proxy import UpstreamUrl

if TYPE_CHECKING:
    from stubble.installing.edits import Addition, Edit
    from stubble.installing.managers import Service
    from stubble.installing.plan import Plan


class ClientName(StrEnum):
    claude = "claude"
    codex = "codex"


Client = Annotated[ClientName, typer.Argument(metavar="CLIENT", case_sensitive=False, help="claude or codex.")]


def install(
    client: Client,
    upstream: UpstreamUrl = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False,
) -> None:
    """Send a coding client through stubble from now on.

    It edits the client's settings and keeps a proxy running. `stubble uninstall` undoes it.
    """
    check_platform()
    import stubble.installing.service  # noqa: F401  If the proxy could not start, nothing must point at it.
    from stubble.installing import managers, port, setup
    from stubble.installing.clients import CLIENTS
    from stubble.installing.plan import plan_install, plan_store

    name, title = client.value, CLIENTS[client].TITLE
    store, store_edit = plan_store()
    service = managers.available(name)
    with port.alone(name):
        plan = plan_install(name, own_command(), store=store, upstream=upstream)
        _print_plan(plan, store_edit, service)
        if dry_run:
            print("Nothing was changed.")
            return
        setup.install(plan, store_edit)
    if service and not managers.register(service):
        print(f"{service.manager} did not take the service, so only the client's hooks start the proxy.")
    print(f"{title} goes through stubble from its next start. `stubble doctor` checks that.")
    print(*CLIENTS[client].LIMITS, sep="\n")


def uninstall(client: Client) -> None:
    """Undo `stubble install`.

    The store and stubble's own settings file stay.
    """
    check_platform()
    from stubble.installing import port, setup
    from stubble.installing.clients import CLIENTS
    from stubble.installing.plan import leftovers
    from stubble.integrations.proxy.installed import folder_of
    from stubble.settings_file import user_file

    name, title = client.value, CLIENTS[client].TITLE
    if not folder_of(name).exists():
        print(leftovers(name) or f"stubble is not installed for {title}.")
        return
    with port.alone(name):
        files = setup.uninstall(name)
    for path, is_as_before in files.items():
        if is_as_before:
            print(f"{path} is as it was before the install.")
        else:
            print(f"{path} has changed since the install, so only stubble's additions were taken out.")
    if advice := leftovers(name):  # A hook that the user has edited is no longer known as stubble's.
        print(advice)
    print(f"The proxy is stopped. If {title} is open, start it again.")
    print(f"{user_file()} and the store stay, so that `stubble run` can go on with your conversations.")


def check_platform() -> None:
    if sys.platform == "win32":
        raise StubbleError("There is no install for Windows. Use: stubble run CLIENT")


def _print_plan(plan: "Plan", store_edit: "Edit | None", service: "Service | None") -> None:
    from stubble.installing.checks import without_secrets
    from stubble.integrations.proxy.installed import folder_of

    news = plan.news()
    if store_edit:
        news += [(store_edit.path, addition) for addition in store_edit.additions]
    _print_additions(news)
    proxy = plan.installation
    target = without_secrets(proxy.upstream) if proxy.upstream else "the provider"
    print(f"A proxy at {proxy.origin} passes requests on to {target}. Its files are in {folder_of(proxy.client)}.")
    if service:
        print(f"{service.manager} starts it at login, from {service.file}.")


def _print_additions(additions: Iterable[tuple[Path, "Addition"]]) -> None:
    latest = None
    for path, addition in additions:
        if path != latest:
            print(f"In {path}:")
            latest = path
        sign = "=" if addition.into == "table" else "+="
        print(printable(f"  {'.'.join(addition.keys)} {sign} {json.dumps(addition.value, ensure_ascii=False)}"))
    if latest is None:
        print("The settings files need no change.")
