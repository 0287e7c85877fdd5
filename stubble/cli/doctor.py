"""`stubble doctor`: whether each installed client reaches its provider through stubble."""

import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING

import typer

from offload.text import printable
from stubble.cli.install import check_platform

if TYPE_CHECKING:
    from stubble.installing.checks import Finding

_INDENT = " " * 9


def doctor() -> None:
    """Check an install, and say how to mend what is wrong.

    It exits with 1 if it finds a fault.
    """
    check_platform()
    from stubble.installing.checks import check_install, check_leftovers, check_settings
    from stubble.installing.clients import CLIENTS
    from stubble.integrations.proxy.installed import installed

    faults = _report("stubble", [check_settings()])
    for name, client in CLIENTS.items():
        if installation := installed(name):
            faults += _report(client.TITLE, check_install(installation))
        else:
            faults += _report(client.TITLE, [check_leftovers(name)])
    if faults:
        raise typer.Exit(1)


def _report(title: str, findings: Iterable["Finding"]) -> int:
    """Returns the number of faults."""
    print(title)
    faults = 0
    for finding in findings:
        print(f"  {finding.verdict:<6} {textwrap.indent(printable(finding.text), _INDENT).lstrip()}")
        faults += finding.verdict == "FAULT"
    return faults
