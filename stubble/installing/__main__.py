"""What the launcher runs. `ensure` comes before every prompt, so the rest is imported only when it is needed."""

import os
import sys
import time
from importlib import import_module

from stubble.installing import port
from stubble.installing.launcher import STOP_THE_PROMPT
from stubble.integrations.proxy.installed import Installation, installed

_WAIT_SECONDS = 2


def main(client: str, action: str, *numbers: str) -> None:
    if (installation := installed(client)) is None:
        return
    os.chdir("/")  # The settings of the project that happens to start the proxy must not apply to all.
    if action == "ensure":
        _ensure(installation, int(numbers[0]))
    elif action == "watch":
        _watch(client)
    elif action == "serve":
        _serve(installation, port.Hold(*map(int, numbers)))
    elif action == "check":
        import_module("stubble.installing.service")


def _ensure(installation: Installation, clients_port: int) -> None:
    """The client's hook. Raises unless the port that the client will use is held by this user's proxy."""
    try:
        with port.alone(installation.client):
            port.start(installation)
    except port.PortTaken:
        installation = _move(installation)
        time.sleep(_WAIT_SECONDS)  # Claude Code notices the new port by then, and its first prompt goes there.
    if installation.port != clients_port:
        raise port.PortTaken(
            f"Another program took port {clients_port}, so the proxy has moved to {installation.port}. "
            f"If your prompt was stopped, start {installation.client} again. `stubble doctor` says more."
        )


def _watch(client: str) -> None:
    """What the service manager runs. It becomes the proxy as soon as there is none."""
    while installation := installed(client):
        try:
            with port.alone(client):
                hold = port.take(installation)
        except port.PortTaken:
            _move(installation)
            continue
        if hold:
            for descriptor in hold:
                os.set_inheritable(descriptor, True)
            command = hold.command(client)
            os.execve(command[0], command, {})
        time.sleep(_WAIT_SECONDS)


def _serve(installation: Installation, hold: port.Hold) -> None:
    from stubble.installing.standby import Standby

    standby = Standby(installation.client, hold)
    try:
        from stubble.installing.service import serve

        serve(installation, hold, standby)
    finally:  # After an error its successor would fail in the same way, for ever.
        standby.dismiss()


def _move(installation: Installation) -> Installation:
    from stubble.installing.plan import plan_install
    from stubble.installing.setup import point_client

    with port.alone(installation.client):
        plan = plan_install(installation.client, installation.stubble, store=installation.store)
        point_client(plan)
    return plan.installation


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as error:
        print(f"stubble: {error}", file=sys.stderr)
        sys.exit(STOP_THE_PROMPT)
