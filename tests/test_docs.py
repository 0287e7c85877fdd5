"""The README and each page of the docs: their code runs, their settings are valid and their links resolve."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from stubble import Config
from tests.fakes import FakeAnthropic, FakeChat, FakeResponses, serve

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^(?P<indent> *)```(?P<language>\w*)\n(?P<code>.*?)^(?P=indent)```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?![a-z]+:)([^)\s#]*)(?:#([^)\s]+))?\)")


def blocks(page, language):
    """Each with the number of its first line."""
    text = page.read_text(encoding="utf-8")
    return [
        (text.count("\n", 0, fence.start("code")) + 1, re.sub(f"(?m)^{fence['indent']}", "", fence["code"]))
        for fence in FENCE.finditer(text)
        if fence["language"] == language
    ]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def each_page(having=None):
    pages = [page for page in PAGES if having is None or blocks(page, having)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each_page(having="python")
def test_the_code_runs(page, tmp_path):
    script = ""
    for line, code in blocks(page, "python"):
        # Each block keeps its line numbers, so that a traceback points into the page.
        script += "\n" * (line - 1 - script.count("\n")) + code
    (tmp_path / "page.py").write_text(script, encoding="utf-8")
    (tmp_path / ".git").mkdir()
    openai = FakeChat() if "chat.completions" in script else FakeResponses()
    with serve(FakeAnthropic()) as anthropic, serve(openai):
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(tmp_path),
            "PYTHONPATH": str(ROOT),
            "STUBBLE_DIRECTORY": str(tmp_path / "store"),
            "ANTHROPIC_API_KEY": "unused",
            "ANTHROPIC_BASE_URL": anthropic.base_url,
            "OPENAI_API_KEY": "unused",
            "OPENAI_BASE_URL": openai.base_url,
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "LANGSMITH_TRACING": "false",
        }
        command = [sys.executable, "page.py"]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert anthropic.rejections == openai.rejections == []


@each_page(having="toml")
def test_the_settings_are_valid(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _, code in blocks(page, "toml"):
        document = tomllib.loads(code)
        is_pyproject = document.keys() & {"project", "tool"}
        settings = document.get("tool", {}).get("stubble", {}) if is_pyproject else document
        (tmp_path / "stubble.toml").write_text(code if settings else "", encoding="utf-8")
        assert Config().model_fields_set >= settings.keys()


@each_page()
def test_relative_links_resolve(page):
    broken = []
    for path, anchor in LINK.findall(re.sub(r"`[^`\n]*`", "", prose(page))):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}".rstrip("#"))
    assert broken == []
