"""The client's settings files, as people save them, through an install and back."""

import codecs
import json
import tomllib

import pytest

from stubble import ConfigError
from stubble.installing import documents
from stubble.installing.plan import plan_install, plan_store

HOOK = {"hooks": [{"type": "command", "command": "say hello"}]}
CLAUDE = {
    "env": {"ANTHROPIC_BASE_URL": "https://gateway.example/claude", "TEAM": "Zürich \ud83d"},
    "permissions": {"allow": ["Bash(ls *)"]},
    "hooks": {"SessionStart": [HOOK]},
    "statusLine": {"type": "command", "command": "mine"},
}
CODEX = """\
# My settings.
model = "gpt-5.5"  # For now.
model_provider = "team.eu"

[model_providers."team.eu"]
name = "Team"
base_url = 'https://gateway.example/v1'  # Ask Kim.

[[hooks.SessionStart]]
[[hooks.SessionStart.hooks]]
type = "command"
command = "say hello"

[mcp_servers.notes]
command = "notes"
"""
FILES = {
    "no file": ("claude", None),
    "empty": ("claude", b""),
    "one line": ("claude", json.dumps(CLAUDE).encode()),
    "tabs": ("claude", json.dumps(CLAUDE, indent="\t").encode()),
    "Notepad": ("claude", codecs.BOM_UTF8 + json.dumps(CLAUDE, indent=4).replace("\n", "\r\n").encode()),
    "empty tables": ("claude", b'{"env": {}, "hooks": {"SessionStart": []}}'),
    "no TOML file": ("codex", None),
    "comments": ("codex", CODEX.encode()),
    "TOML from Notepad": ("codex", codecs.BOM_UTF8 + CODEX.replace("\n", "\r\n").strip().encode()),
    "only tables": ("codex", b"[tui]\ntheme = 'dark'"),
    "dotted keys": ("codex", b"model_provider = 'a'\nmodel_providers.a.base_url = 'https://a.example'\n"),
    "inline tables": ("codex", b"model_provider = 'a'\nmodel_providers = { a = { base_url = 'https://a.example' } }\n"),
    "inline hooks": ("codex", b"[hooks]\nSessionStart = [{ hooks = [{ type = 'command', command = 'x' }] }]\n"),
    "split tables": ("codex", b"[[hooks.Stop]]\nhooks = []\n[tui]\n[hooks.state.x]\ntrusted_hash = 'y'\n"),
}
each_file = pytest.mark.parametrize(("client", "content"), FILES.values(), ids=FILES)


def applied(home, client, content):
    """Writes the user's file, and then the install's edit of it."""
    path = home.claude_file if client == "claude" else home.codex_file
    documents.write(path, content)
    plan = plan_install(client, "/bin/stubble", store="/store")
    (edit,) = plan.edits
    documents.write(path, edit.after)
    return plan, edit


@each_file
def test_an_untouched_file_comes_back_byte_for_byte(here, client, content):
    plan, edit = applied(here, client, content)
    assert plan.installation.origin.encode() in edit.after
    assert plan.news() == []
    assert edit.after.startswith(codecs.BOM_UTF8) == (content or b"").startswith(codecs.BOM_UTF8)
    assert edit.after.count(b"\r\n") == (edit.after.count(b"\n") if b"\r\n" in (content or b"") else 0)
    assert edit.undone() == content


@each_file
def test_a_changed_file_loses_only_the_additions(here, client, content):
    _, edit = applied(here, client, content)
    documents.write(edit.path, documents.edited(edit.path, edit.after, lambda settings: settings.update(new=1)))
    assert documents.parsed(edit.path, edit.undone()) == documents.parsed(edit.path, content) | {"new": 1}


def test_claude_code_keeps_its_gateway_hooks_and_status_line(here):
    plan, edit = applied(here, *FILES["tabs"])
    settings = json.loads(edit.after)
    assert plan.installation.upstream == "https://gateway.example/claude"
    assert settings["permissions"]["allow"][:2] == ["Bash(ls *)", "Read(//store/**)"]
    assert settings["hooks"]["SessionStart"][0] == HOOK
    assert settings["statusLine"] == CLAUDE["statusLine"]
    assert edit.after.startswith(b'{\n\t"env"')


def test_claude_code_gets_a_status_line_and_a_way_past_an_http_proxy_but_not_a_projects_gateway(here):
    documents.write(here.project / ".claude/settings.json", json.dumps(CLAUDE).encode())
    plan, edit = applied(here, "claude", b'{"env": {"HTTPS_PROXY": "http://proxy.example", "no_proxy": "a.example"}}')
    settings = json.loads(edit.after)
    assert settings["statusLine"]["command"] == "/bin/stubble status"
    assert settings["env"]["NO_PROXY"] == "a.example,127.0.0.1"
    assert plan.installation.upstream is None


def test_codex_keeps_its_comments_and_a_later_hook_keeps_the_number_that_it_is_trusted_by(here):
    plan, edit = applied(here, *FILES["comments"])
    assert plan.installation.upstream == "https://gateway.example/v1"
    later = b'\n[[hooks.SessionStart]]\nhooks = [{ type = "command", command = "x" }]\n'
    documents.write(edit.path, edit.after + later)
    for text in (edit.after.decode(), edit.undone().decode()):
        assert all(comment in text for comment in ("# My settings.", "# For now.", "# Ask Kim."))
    assert tomllib.loads(text)["hooks"]["SessionStart"][2]["hooks"][0]["command"] == "x"
    assert "stubble" not in text


@pytest.mark.parametrize("content", [content or b"" for client, content in FILES.values() if client == "codex"])
@pytest.mark.parametrize("table", [b"", b"[projects.a]\n", b"[[hooks.Stop]]\n", b"[hooks.state.a]\n"])
def test_what_was_written_below_stubbles_tables_stays(here, content, table):
    _, edit = applied(here, "codex", content)
    documents.write(edit.path, edit.after + b"\n# Later.\n" + table)
    assert b"# Later." in edit.undone()
    assert documents.parsed(edit.path, edit.undone()) == documents.parsed(edit.path, content + b"\n" + table)


def test_a_codex_hook_that_has_lost_its_number_and_so_its_trust_is_noticed(here):
    _, edit = applied(here, "codex", None)
    moved = edit.after.replace(b"[[hooks.SessionStart]]", b"[[hooks.SessionStart]]\nhooks = []\n[[hooks.SessionStart]]")
    documents.write(edit.path, moved)
    assert [addition.keys for addition in edit.lost()] == [("hooks", "SessionStart")]


def test_a_base_url_that_the_user_set_later_stays(here):
    plan, edit = applied(here, "claude", None)
    documents.write(edit.path, edit.after.replace(plan.installation.origin.encode(), b"https://new.example"))
    assert json.loads(edit.undone()) == {"env": {"ANTHROPIC_BASE_URL": "https://new.example"}}


def test_a_link_and_a_mode_stay(tmp_path):
    (tmp_path / "dotfiles.json").touch(0o640)
    (tmp_path / "settings.json").symlink_to("dotfiles.json")
    documents.write(tmp_path / "settings.json", b"{}")
    assert (tmp_path / "settings.json").is_symlink()
    assert (tmp_path / "dotfiles.json").read_bytes() == b"{}"
    assert (tmp_path / "dotfiles.json").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("client", "content", "message"),
    [
        ("claude", b"// Mine.\n{}", "line 1.*no comment"),
        ("claude", "{}".encode("utf-16"), "not UTF-8"),
        ("claude", b'{"hooks": []}', "'hooks' must be a table"),
        ("claude", b'{"permissions": {"allow": "Read"}}', "'allow' must be a list"),
        ("claude", b'{"disableAllHooks": true}', "nothing would start the proxy"),
        ("claude", b'{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}', "ignores the base URL"),
        ("claude", b'{"env": {"ANTHROPIC_BASE_URL": "gateway.example"}}', "must be an http"),
        ("claude", b'{"hooks": "/elsewhere/claude/stubble-proxy ensure 1"}', "not recorded here"),
        ("codex", b"hooks.SessionStart = []\n[tui]\n", "safely"),
        ("codex", b"model = gpt", "line 1"),
        ("codex", b"features.hooks = false", "nothing would start the proxy"),
        ("codex", b"model_provider = 'ollama'", "no .model_providers. table"),
    ],
)
def test_what_cannot_work_is_refused(here, client, content, message):
    with pytest.raises(ConfigError, match=message):
        applied(here, client, content)


def test_the_store_is_named_unless_the_user_has_one(here):
    here.write(".config/stubble/stubble.toml", "# Mine.\n[bands]\nshell = 0.7\n")
    store, edit = plan_store()
    assert tomllib.loads(edit.after.decode()) == {"directory": store, "bands": {"shell": 0.7}}
    here.write(".config/stubble/stubble.toml", "directory = '~/outputs'")
    assert plan_store() == (str(here.home / "outputs"), None)
