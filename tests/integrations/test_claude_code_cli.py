"""The CLI that the Agent SDK bundles, run against the fake with nothing of the user's environment."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.command import run_example, run_stubble
from tests.fakes import Call, Reply
from tests.loop import lines_of, refs_in

claude_agent_sdk = pytest.importorskip("claude_agent_sdk")
CLAUDE = Path(claude_agent_sdk.__file__).parent / "_bundled" / "claude"
pytestmark = pytest.mark.skipif(not CLAUDE.exists(), reason="this claude-agent-sdk bundles no CLI")

SHOP_SERVER = """
from mcp.server.mcpserver import MCPServer

def orders() -> str:
    return "".join(f"order {number} was paid\\n" for number in range(1000))

server = MCPServer("shop")
server.add_tool(orders, "as_blocks", structured_output=False)
server.add_tool(orders, "as_json")
server.run()
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project" / ".git").mkdir(parents=True)
    return tmp_path / "project"


@pytest.fixture
def isolated(anthropic_api, project, tmp_path):
    """Options for a subprocess."""
    (tmp_path / "home").mkdir()
    environment = {
        "PATH": os.defpath,
        "HOME": str(tmp_path / "home"),
        "TMPDIR": str(tmp_path),
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_BASE_URL": anthropic_api.base_url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    yield {"cwd": project, "env": environment}
    assert not anthropic_api.rejections


def claude(settings, servers, allowed, isolated, *options):
    command = [CLAUDE, "--print", "Go.", "--settings", settings, "--mcp-config", json.dumps({"mcpServers": servers})]
    command += ["--permission-mode", "dontAsk", "--allowedTools", allowed, *options]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=120, **isolated)
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr


def calling(api, *calls):
    """Scripts one call a reply. A function makes its call from the results so far."""
    remaining = iter(calls)

    def reply(request):
        call = next(remaining, None)
        return Reply(calls=[call(request.results) if callable(call) else call]) if call else "Done."

    api.script = reply


def path_in(preview):
    return re.search(r"the rest in (.*)\]", preview)[1]


def test_the_printed_settings_offload_every_known_shape(anthropic_api, isolated, project):
    (project / "stubble.toml").write_text("offload_over = 1000")
    (project / "notes.txt").write_text(lines_of(5000, "note"))
    for number in range(90):
        (project / f"{number}-a-module-with-a-name-that-is-long-enough-to-fill-a-listing.py").write_text("pass")
    large = [
        Call("Bash", {"command": "seq 20000"}),
        Call("Bash", {"command": "seq 2000"}),
        Call("Read", {"file_path": str(project / "notes.txt")}),
        Call("Grep", {"pattern": "note line", "output_mode": "content"}),
        Call("Grep", {"pattern": "pass", "output_mode": "count"}),
        Call("Grep", {"pattern": "pass", "output_mode": "files_with_matches"}),
        Call("Glob", {"pattern": "*.py"}),
        Call("mcp__shop__as_blocks"),
        Call("mcp__shop__as_json"),
    ]
    calling(
        anthropic_api,
        *large,
        Call("Bash", {"command": "seq 2"}),
        lambda results: Call("Read", {"file_path": path_in(results[0]), "offset": 18_001, "limit": 2000}),
    )
    servers = {"shop": {"command": sys.executable, "args": ["-c", SHOP_SERVER]}}
    claude(run_stubble("hook-settings", **isolated).stdout, servers, "Bash(seq *),Grep,Glob,mcp__shop", isolated)

    *previews, small, read_back = anthropic_api.requests[-1].results
    for call, preview in zip(large, previews, strict=True):
        assert re.search(rf"\[{call.name}: .* offloaded, ref=", preview)
        assert len(preview) < 1800
    assert previews[0].startswith("[Bash: 'seq 20000', 20000 lines")
    assert small == "1\n2"
    assert read_back.startswith("18001\t18001\n")
    assert "\n20000\t20000" in read_back


def test_read_output_works_through_the_printed_server_even_in_a_continued_session(anthropic_api, isolated, tmp_path):
    printed = run_stubble("hook-settings", "--mcp", "--directory", tmp_path / "my store", **isolated)
    command, *arguments = shlex.split(re.search("claude mcp add stubble -- (.*)", printed.stderr)[1])
    setup = printed.stdout, {"stubble": {"command": command, "args": arguments}}, "Bash(seq *)", isolated

    def read(lines):
        return lambda results: Call("mcp__stubble__read_output", {"ref": refs_in(results[0])[0], "lines": lines})

    calling(anthropic_api, Call("Bash", {"command": "seq 20000"}), read("19000"))
    claude(*setup)
    calling(anthropic_api, read("19500"))
    claude(*setup, "--continue")

    preview, page, later_page = anthropic_api.requests[-1].results
    assert "mcp__stubble__read_output" in anthropic_api.requests[0].tools
    assert "Read more with read_output" in preview
    assert "\n19000: 19000" in page
    assert "\n19500: 19500" in later_page


def test_the_sdk_example(anthropic_api, isolated):
    calling(
        anthropic_api,
        Call("Bash", {"command": "seq 7 7 140000"}),
        lambda results: Call("Read", {"file_path": path_in(results[0]), "offset": 12_345, "limit": 1}),
    )
    done = run_example("claude_agent_sdk_hook.py", **isolated)
    assert done.stdout == "Done.\n", done.stderr
    preview, line = anthropic_api.requests[-1].results
    assert preview.startswith("[Bash: 'seq 7 7 140000', 20000 lines")
    assert line.startswith(f"12345\t{7 * 12_345}")
