"""Carrying out an install, and undoing it."""

import time
from pathlib import Path

import msgspec

from stubble.installing import documents, managers, port
from stubble.installing.clients import CLIENTS
from stubble.installing.edits import Edit
from stubble.installing.launcher import launcher_of, script
from stubble.installing.plan import Plan, edits_file, recorded_edits
from stubble.integrations.proxy.installed import record_of

_STOP_SECONDS, _LOOK_EVERY_SECONDS = 15, 0.05


def install(plan: Plan, store_edit: Edit | None) -> None:
    client = plan.installation.client
    for path in plan.contents():
        documents.check_writable(path)
    if store_edit:
        documents.check_writable(store_edit.path)
        documents.write(store_edit.path, store_edit.after)
    Path(plan.installation.store).mkdir(mode=0o700, parents=True, exist_ok=True)
    environment = CLIENTS[client].environment(documents.load(CLIENTS[client].settings_file()))
    documents.write(launcher_of(client), script(client, environment), mode=0o700)
    launcher_of(client).chmod(0o700)
    point_client(plan)


def point_client(plan: Plan) -> None:
    """The client's files come last, so that they never name a port that is not held, or hold an unrecorded edit."""
    client = plan.installation.client
    documents.write(record_of(client), msgspec.json.encode(plan.installation))
    port.start(plan.installation)
    documents.write(edits_file(client), msgspec.json.encode(plan.edits))
    for path, content in plan.contents().items():
        documents.write(path, content)


def uninstall(client: str) -> dict[Path, bool]:
    """Returns each of the client's files, and whether it is now exactly as it was before the install."""
    edits = recorded_edits(client)
    contents = {edit.path: edit.undone() for edit in edits}
    for path in contents:
        documents.check_writable(path)
    for path, content in contents.items():
        documents.write(path, content)
    record_of(client).unlink(missing_ok=True)  # The proxy sees this, and stops.
    managers.unregister(client)
    deadline = time.monotonic() + _STOP_SECONDS
    while port.is_running(client) and time.monotonic() < deadline:
        time.sleep(_LOOK_EVERY_SECONDS)
    return {edit.path: contents[edit.path] == edit.before for edit in edits}
