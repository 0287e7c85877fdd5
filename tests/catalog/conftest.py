import pytest

from tests.catalog.material import GUIDE, NOTE, SKILL, TOOLS


@pytest.fixture
def sources(tmp_path):
    """The arguments of a catalog that has something of every kind."""
    files = {"AGENTS.md": GUIDE, "memory/customer.md": NOTE, "skills/release-notes/SKILL.md": SKILL}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    paths = {"skills": [tmp_path / "skills"], "documents": [tmp_path / "AGENTS.md"], "memory": tmp_path / "memory"}
    return {"tools": TOOLS, **paths}
