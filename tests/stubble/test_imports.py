import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import stubble

ROOT = Path(__file__).parents[2]
HEAVY = {
    *("bm25s", "fastembed", "numpy", "opentelemetry", "yaml"),
    *("agents", "anthropic", "botocore", "claude_agent_sdk", "langchain", "langchain_core", "matplotlib", "mcp"),
    *("litellm", "openai", "pydantic_ai", "redis", "rich", "starlette", "tiktoken", "typer", "uvicorn"),
}
EXTRAS = {
    "langchain": "import stubble.integrations.langchain",
    "litellm": "import stubble.integrations.litellm",
    "mcp": "import stubble.integrations.mcp",
    "openai": "import stubble.integrations.openai",
    "openai-agents": "import stubble.integrations.openai_agents",
    "otel": "import stubble.integrations.otel",
    "plot": "import stubble.replay.plot",
    "proxy": "import stubble.integrations.proxy.app",
    "pydantic-ai": "import stubble.integrations.pydantic_ai",
    "redis": "stubble.Conversation('id', stubble.Config(redis_url='unix://unused'))",
}


def run(code):
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def loaded_by(code):
    return {name.partition(".")[0] for name in run(f"{code}\nimport sys\nprint(*sys.modules)").split()}


def test_importing_stubble_loads_no_dependency():
    assert loaded_by("import stubble") & {*HEAVY, "pydantic", "diskcache", "genai_prices"} == set()


def test_preparing_a_request_loads_no_framework_and_no_sdk(tmp_path):
    code = f"""
from stubble import *
conversation = Conversation("id", Config(directory={str(tmp_path / "store")!r}))
preview = conversation.on_tool_result("Bash", {{}}, "A line of output.\\n" * 20_000)
conversation.prepare({{"model": "claude-opus-5-6", "messages": [{{"role": "user", "content": preview}}]}})
"""
    assert loaded_by(code) & HEAVY == set()


@pytest.mark.parametrize(("package", "allowed"), [("offload", set()), ("masking", {"offload"}), ("cachestake", set())])
def test_each_package_imports_alone(package, allowed):
    others = {*HEAVY, "offload", "masking", "cachestake", "stubble"} - {package, *allowed}
    assert loaded_by(f"from {package} import *") & others == set()


def test_diskcache_is_loaded_only_for_the_folder_backend():
    assert "diskcache" not in loaded_by("import masking, offload\nassert not hasattr(offload, 'FolderBackends')")
    assert "diskcache" in loaded_by("from offload import FolderBackend")


def test_every_missing_extra_gives_its_install_command():
    code = f"""
import sys, stubble
sys.modules.update(dict.fromkeys({HEAVY - {"anthropic", "rich", "tiktoken", "typer"}!r}))
import stubble.integrations.claude_code  # Only its type hints come from its extra.
for statement in {list(EXTRAS.values())!r}:
    try:
        exec(statement)
    except stubble.MissingExtra as error:
        print(error)
"""
    commands = [line.partition("Install it with: ")[2] for line in run(code).splitlines()]
    assert commands == [f'pip install "stubble[{extra}]"' for extra in EXTRAS]
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]
    assert declared.keys() == {*EXTRAS, "claude-agent-sdk", "embeddings", "all"}


def test_every_public_error_is_a_stubble_error_and_other_names_are_missing():
    public = [getattr(stubble, name) for name in dir(stubble)]
    errors = [each for each in public if isinstance(each, type) and issubclass(each, Exception)]
    assert stubble.ContextOverflow in errors
    assert all(issubclass(error, stubble.StubbleError) for error in errors)
    assert not hasattr(stubble, "Conversations")
