"""The shell script through which the proxy is always started. Its path stays the same when stubble's changes."""

import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from stubble.integrations.proxy.installed import Installation, folder_of
from stubble.integrations.proxy.network_variables import FILES, network_variables

# Only the second can stop a prompt, and it also mends a proxy that died while the client was open.
HOOK_EVENTS = ("SessionStart", "UserPromptSubmit")
# On this exit code, both clients stop the prompt and show what the hook wrote to standard error.
STOP_THE_PROMPT = 2

_HOOK_SECONDS = 60
# One proxy serves every project, so it runs with the variables of the install and not of whoever starts it.
_PLACES = ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "TMPDIR", "PYTHONPATH")
_KEPT_IF_SET = re.compile(r"LANG|LC_ALL|CLAUDE_CONFIG_DIR|CODEX_HOME|(CLAUDE|DISABLE)_\w*(COMPACT|1M_CONTEXT)\w*")

_SCRIPT = """\
#!/bin/sh
# Written by `stubble install {client}`. It starts stubble's proxy.
{exports}
export PATH="$PATH":{path}
if {python} -P -c 'import stubble.installing' 2>/dev/null; then
    exec {python} -P -m stubble.installing {client} "$@"
fi
# stubble has moved. Installing again writes this file anew.
if [ -z "$has_moved" ] && stubble install {client} >/dev/null 2>&1; then
    has_moved=1 exec "$0" "$@"
fi
echo 'stubble was not found. Install the package, and then run `stubble install {client}` or `uninstall`.' >&2
exit {stop}
"""


def launcher_of(client: str) -> Path:
    return folder_of(client) / "stubble-proxy"


def script(client: str, clients_environment: Mapping[str, str]) -> bytes:
    variables = {name: os.environ.get(name, "") for name in _PLACES}
    variables |= {name: value for name, value in sorted(clients_environment.items()) if _KEPT_IF_SET.fullmatch(name)}
    for name, value in sorted(network_variables(clients_environment).items()):
        if name in FILES and value:  # The proxy runs in another folder.
            value = str(Path(value).absolute())
        variables[name] = value
    exports = "\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items())
    path, python = shlex.quote(os.environ.get("PATH", os.defpath)), shlex.quote(sys.executable)
    return os.fsencode(_SCRIPT.format(client=client, exports=exports, path=path, python=python, stop=STOP_THE_PROMPT))


def hook(installation: Installation) -> dict[str, object]:
    """The client reads this together with its base URL, so the port in it is the one that the client will use."""
    command = shlex.join([str(launcher_of(installation.client)), "ensure", str(installation.port)])
    return {"type": "command", "command": command, "timeout": _HOOK_SECONDS}
