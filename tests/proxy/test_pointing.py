"""How each client is pointed at the proxy, and where its requests would then go. Nothing connects."""

import json
import tomllib
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from stubble import ConfigError
from stubble.integrations.proxy.clients import Launch, point_at_proxy
from stubble.integrations.proxy.routes import Upstream


@pytest.fixture
def point(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    with ExitStack() as cleanup:

        def point(program, *arguments, files=(), upstream=None, **environment):
            for name, content in dict(files).items():
                path = Path(name).expanduser()
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
            launch = Launch(program, list(arguments), environment, tmp_path / "store", upstream, cleanup)
            point_at_proxy(launch)
            return launch

        yield point


def destination(launch, url, headers=()):
    """Where the proxy would send a request for this URL."""
    parts = urlsplit(url)
    (choose,) = (choose for port, choose in launch.ports.items() if port.getsockname() == (parts.hostname, parts.port))
    return choose(parts.path, dict(headers)).target(parts.path, "")


def gateway(name):
    return {"env": {"ANTHROPIC_BASE_URL": f"https://{name}.example"}}


USER, PROJECT = {"~/.claude/settings.json": gateway("user")}, {".claude/settings.json": gateway("project")}


@pytest.mark.parametrize(
    ("arguments", "options", "host"),
    [
        ([], {}, "api.anthropic.com"),
        ([], gateway("variable")["env"], "variable.example"),
        ([], {"files": USER, **gateway("variable")["env"]}, "user.example"),
        ([], {"files": {"~/.claude/settings.json": "\ufeff" + json.dumps(gateway("user"))}}, "user.example"),
        (["-p"], {"files": USER | PROJECT}, "project.example"),
        (["--setting-sources", "user"], {"files": USER | PROJECT}, "user.example"),
        ([f"--settings={json.dumps(gateway('flag'))}"], {"files": USER}, "flag.example"),
        ([], {"files": USER | PROJECT, "upstream": Upstream("https://chosen.example")}, "chosen.example"),
    ],
)
def test_claude_code_goes_where_it_would_have_gone(point, arguments, options, host):
    launch = point("claude", *arguments, **options)
    base_url = json.loads(launch.option("--settings"))["env"]["ANTHROPIC_BASE_URL"]
    assert destination(launch, f"{base_url}/v1/messages") == f"https://{host}/v1/messages"


def test_a_project_chooses_claude_codes_server_only_once_it_is_trusted(point):
    with pytest.raises(ConfigError, match="not been told to trust"):
        point("claude", files=PROJECT)
    launch = point(
        "claude", files={"~/.claude.json": {"projects": {str(Path.cwd()): {"hasTrustDialogAccepted": True}}}}
    )
    assert destination(launch, launch.environment["ANTHROPIC_BASE_URL"]) == "https://project.example"


def test_the_users_settings_file_is_merged_in_private_and_not_left_behind(point):
    own = {"env": {"TOKEN": "secret"}, "permissions": {"allow": ["Bash(ls)"]}}
    launch = point("claude", "--settings", "own.json", "-p", "--", "--settings", "x", files={"own.json": own})
    option, path, *rest = launch.arguments
    settings = json.loads(Path(path).read_text())
    assert (option, rest) == ("--settings", ["-p", "--", "--settings", "x"])
    assert settings["env"]["TOKEN"] == "secret"
    assert settings["permissions"]["allow"][:2] == ["Bash(ls)", f"Read(/{launch.store}/**)"]
    assert Path(path).parent.stat().st_mode & 0o077 == 0
    launch.cleanup.close()
    assert not Path(path).exists()


@pytest.mark.parametrize("arguments", [["--bg", "Go."], ["Go.", "--background"], ["agents"]])
def test_claude_codes_background_work_is_refused_with_advice(point, arguments):
    with pytest.raises(ConfigError, match="stubble install claude"):
        point("claude", *arguments)
    assert json.loads(point("claude", "--", *arguments).option("--settings"))["disableAgentView"]


def test_settings_that_cannot_be_read_are_named(point):
    with pytest.raises(ConfigError, match=r"settings\.json: .* line 1"):
        point("claude", files={"~/.claude/settings.json": "{"})
    with pytest.raises(ConfigError, match=r"missing\.json"):
        point("claude", "--settings", "missing.json")


OWN_PROVIDER = 'model_provider = "own"\nmodel_providers.own.base_url = "https://own.example/api"'


@pytest.mark.parametrize(
    ("arguments", "files", "headers", "key", "base_url"),
    [
        ([], {}, {}, "openai_base_url", "https://api.openai.com/v1"),
        ([], {}, {"chatgpt-account-id": "a"}, "openai_base_url", "https://chatgpt.com/backend-api/codex"),
        (["-c", "openai_base_url=https://c.example/v1"], {}, {}, "openai_base_url", "https://c.example/v1"),
        ([], {"~/.codex/config.toml": OWN_PROVIDER}, {}, "model_providers.own.base_url", "https://own.example/api"),
        (
            ["-pb"],
            {"~/.codex/b.config.toml": OWN_PROVIDER},
            {},
            "model_providers.own.base_url",
            "https://own.example/api",
        ),
    ],
)
def test_codex_goes_where_it_would_have_gone(point, arguments, files, headers, key, base_url):
    launch = point("codex", "exec", *arguments, "Go.", files=files)
    name, _, value = launch.option("-c").partition("=")
    assert name == key
    assert destination(launch, tomllib.loads(f"url={value}")["url"] + "/responses", headers) == f"{base_url}/responses"


def test_opencodes_own_inline_settings_are_kept(point):
    own = {"model": "m", "permission": "ask", "provider": {"anthropic": {"options": {"timeout": 5}}}}
    launch = point("opencode", upstream=Upstream("https://chosen.example"), OPENCODE_CONFIG_CONTENT=json.dumps(own))
    settings = json.loads(launch.environment["OPENCODE_CONFIG_CONTENT"])
    options = settings["provider"]["anthropic"]["options"]
    assert (settings["model"], settings["permission"]["*"], options["timeout"]) == ("m", "ask", 5)
    assert destination(launch, options["baseURL"] + "/messages") == "https://chosen.example/v1/messages"


def test_gemini_takes_the_users_env_file_but_not_a_projects(point, caplog):
    line = "GOOGLE_GEMINI_BASE_URL=https://own.example"
    launch = point("gemini", files={"~/.gemini/.env": line})
    assert destination(launch, launch.environment["GOOGLE_GEMINI_BASE_URL"]) == "https://own.example"
    assert "security.auth.selectedType" in caplog.text
    with pytest.raises(ConfigError, match="--upstream"):
        point("gemini", files={".env": line})


def test_the_client_reaches_stubble_past_an_http_proxy(point):
    launch = point("python", https_proxy="http://proxy.example", NO_PROXY="intranet")
    assert launch.environment["no_proxy"] == launch.environment["NO_PROXY"] == "intranet,127.0.0.1"


def test_claude_codes_own_proxy_is_taken_over_and_it_is_sent_past_that(point):
    user = {"env": {"HTTPS_PROXY": "http://user.example", "NO_PROXY": "intranet", "TEAM": "a"}}
    given = json.dumps({"env": {"HTTPS_PROXY": "http://given.example"}})
    launch = point("claude", "--settings", given, files={"~/.claude/settings.json": user})
    assert launch.network == {"HTTPS_PROXY": "http://given.example", "NO_PROXY": "intranet"}
    assert json.loads(launch.option("--settings"))["env"]["NO_PROXY"] == "intranet,127.0.0.1"


def test_a_project_chooses_a_proxy_or_a_certificate_only_once_it_is_trusted(point, caplog):
    variables = {"HTTPS_PROXY": "http://project.example", "NODE_EXTRA_CA_CERTS": "ours.pem"}
    files = {".claude/settings.json": {"env": variables}}
    assert point("claude", files=files).network == {}
    assert "not trusted" in caplog.text
    assert point("claude", "--print", files=files).network == variables


def test_codexs_own_proxy_is_taken_over(point):
    launch = point("codex", files={"~/.codex/.env": "\ufeffexport https_proxy='http://proxy.example'\r\nKEY=1\r\n"})
    assert launch.network == {"https_proxy": "http://proxy.example"}
    assert launch.environment["NO_PROXY"] == "127.0.0.1"
