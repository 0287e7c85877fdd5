"""One HTML file with its style, its script and its facts inside. Nothing else may run in it, or be fetched by it."""

import base64
import hashlib
import re
import shlex
from dataclasses import asdict
from datetime import datetime
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from offload import Store
from offload.backends.directory import default_path
from offload.text import counted, printable
from stubble.config import Config
from stubble.ledger.stored import StoredConversation
from stubble.savings import Savings
from stubble.savings.estimate import estimates_by_call
from stubble.view.edits import edits_of, originals_in
from stubble.view.figures import points_of, totals_of

_PLAIN_ID = re.compile(r"\w[\w.:-]*", re.ASCII)


def page_of(conversation: StoredConversation, config: Config, *, is_demo: bool = False) -> str:
    """The demo has no real times or project, and leaves no store for a command to read."""
    calls, contents = conversation.calls(), conversation.contents()
    estimates = estimates_by_call(calls, config.models)
    total = sum((each.savings for each in estimates), Savings())
    facts = {
        "calls": [asdict(point) for point in points_of(calls, estimates, total)],
        "inTokens": bool(total.unpriced_models),
        "edits": edits_of(contents),
        "originals": originals_in(Store(conversation.backend), contents),
        "show": None if is_demo else _show_command(conversation, config),
    }
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"printable": printable, "counted": counted, "hash": _hash, "time": _local_time}
    return environment.from_string(_source("page.html")).render(
        name=conversation.name,
        about=conversation.about(),
        is_demo=is_demo,
        models=list(dict.fromkeys(call.model for call in calls)),
        total=total,
        totals=list(totals_of(total)),
        facts=facts,
        style=_source("page.css"),
        script="\n".join(map(_source, ("elements.js", "chart.js", "edits.js", "search.js"))),
    )


def _show_command(conversation: StoredConversation, config: Config) -> str:
    # An id comes from outside. The folder's name does as well, and is safe to paste into any shell.
    name = conversation.name if _PLAIN_ID.fullmatch(conversation.name) else conversation.folder_name
    words = ["stubble", "show", "--conversation", name]
    if not config.redis_url and config.directory != default_path():
        words += ["--directory", str(config.directory.absolute())]
    return shlex.join(words)


def _source(name: str) -> str:
    return files("stubble.view").joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    """As a content security policy spells it."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _local_time(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}"
