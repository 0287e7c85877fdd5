"""The real coding clients, run with nothing of the user's environment against a fake on the loopback interface.

Only clients in `.clients/` are used, never one on PATH. `.ci/clients` installs them there.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.cli.command import STUBBLE

ROOT = Path(__file__).parents[2]
BIN = ROOT / ".clients" / "node_modules" / ".bin"

_SWITCHED_OFF = [
    *(
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "DISABLE_TELEMETRY",
        "DISABLE_ERROR_REPORTING",
        "DISABLE_AUTOUPDATER",
    ),
    *(
        f"OPENCODE_DISABLE_{name}"
        for name in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
    ),
]
_CODEX_SETTINGS = "check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures.plugins = false\n"
_GEMINI_SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}


def needs(client):
    return pytest.mark.skipif(
        not (BIN / client).exists(), reason=f"{client} is not installed; run .ci/clients {client}"
    )


class Machine:
    """A home folder, a project and a store, all empty."""

    def __init__(self, folder, timeout=180):
        self.timeout = timeout
        self.home, self.project, self.store = folder / "home", folder / "project", folder / "store"
        (self.project / ".git").mkdir(parents=True)
        self.write(".codex/config.toml", _CODEX_SETTINGS)
        self.write(".gemini/settings.json", json.dumps(_GEMINI_SETTINGS))
        # Node's own folder may hold other copies of the clients, so only Node itself is put on PATH.
        for tools in ("bin", "tmp"):
            (folder / tools).mkdir()
        (folder / "bin" / "node").symlink_to(shutil.which("node") or "node")
        self.environment = {
            "PATH": os.pathsep.join([str(BIN), str(folder / "bin"), os.defpath]),
            "HOME": str(self.home),
            "TMPDIR": str(folder / "tmp"),
            "PYTHONPATH": str(ROOT),
            **dict.fromkeys(["ANTHROPIC_API_KEY", "CODEX_API_KEY", "GEMINI_API_KEY"], "dummy"),
            **dict.fromkeys(_SWITCHED_OFF, "1"),
        }

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def run(self, *command, **variables):
        options = {"cwd": self.project, "env": self.environment | variables, "stdin": subprocess.DEVNULL}
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=self.timeout, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def run_through_stubble(self, fake, *command, budget="70k", **variables):
        upstream = fake.base_url.removesuffix(fake.base_path)
        options = ["--upstream", upstream, "--budget", budget, "--directory", self.store]
        return self.run(STUBBLE, "run", *options, *command, **variables)
