"""Asking what `stubble run` would do for a client, so that an install does the same."""

import os
from dataclasses import dataclass
from pathlib import Path

from stubble.integrations.proxy.clients import point_at_proxy
from stubble.integrations.proxy.clients.launch import Launch
from stubble.integrations.proxy.routes import ChooseUpstream

# An install is for every project, so the settings of the one that it is run in must not count.
_ARGUMENTS = {"claude": ["--setting-sources", "user"]}


@dataclass
class Rehearsal(Launch):
    """A launch that opens no port and starts nothing. `base_url` is the one that the client has now."""

    origin: str = ""
    base_url: str | None = None

    def stand_in_for(self, base_url: str | None, default: ChooseUpstream, base_path: str = "") -> str:
        self.base_url = base_url
        return self.origin + base_path


def rehearse(client: str, origin: str = "", store: Path = Path()) -> Rehearsal:
    rehearsal = Rehearsal(client, list(_ARGUMENTS.get(client, ())), dict(os.environ), store, origin=origin)
    with rehearsal.cleanup:
        point_at_proxy(rehearsal)
    return rehearsal
