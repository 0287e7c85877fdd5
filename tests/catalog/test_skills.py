import pytest

from stubble import Catalog
from tests.catalog.agent import Agent
from tests.catalog.material import TOOLS


def write(folder, front="description: Does a thing.", body="Follow the steps."):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(f"---\nname: {folder.name}\n{front}\n---\n{body}\n", encoding="utf-8")
    return folder


def names(skills):
    return [entry.name for entry in Catalog(skills=skills).entries()]


def test_skills_are_found_at_any_level_and_through_links(tmp_path, caplog):
    for path in ["top", "top/inner", "web/css/grid", "top/assets/template", "node_modules/theirs", "a/b/c/d/e/f/deep"]:
        write(tmp_path / "skills" / path)
    (tmp_path / "skills/web/linked").symlink_to(write(tmp_path / "linked"))
    (tmp_path / "skills/web/loop").symlink_to(tmp_path / "skills")
    assert names([tmp_path / "skills", tmp_path / "linked"]) == ["top", "inner", "linked", "grid"]
    assert ["stopped short" in record.message for record in caplog.records] == [True]


@pytest.mark.parametrize(
    ("front", "description"),
    [
        ("description: Use when: asked", "Use when: asked"),
        ("description: Use when:\n  asked, or\n  told: so\nlicense: MIT", "Use when: asked, or told: so"),
        ("description:\n  Use when: asked", "Use when: asked"),
        ('description: "Go" means: it\'s on', '"Go" means: it\'s on'),
        ("description: >\n  Use when: asked\nargument-hint: [a] [b]\nmetadata:\n  note: a: b", "Use when: asked"),
    ],
)
def test_a_colon_needs_no_quotes(tmp_path, front, description):
    assert [entry.text for entry in Catalog(skills=write(tmp_path / "a", front)).entries()] == [description]


def test_one_bad_skill_does_not_stop_the_others(tmp_path, caplog):
    write(tmp_path / "bad", "license: MIT")
    write(tmp_path / "good")
    assert names(tmp_path) == ["good"]
    assert "bad/SKILL.md needs a name and a description" in caplog.text.replace("\\", "/")


@pytest.mark.parametrize("working_folder", ["home/project", "home", "elsewhere"])
def test_the_projects_skill_wins_a_clash_with_one_warning(tmp_path, monkeypatch, caplog, working_folder):
    users = write(tmp_path / "home/.agents/skills/review", "description: The user's.")
    projects = write(tmp_path / "home/project/.agents/skills/review", "description: The project's.")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / working_folder)
    assert [entry.text for entry in Catalog(skills=[users, projects]).entries()] == ["The project's."]
    assert caplog.text.count("Two skills are named 'review'") == 1


@pytest.mark.parametrize("value", ["true", "True # It spends money.", '"yes"'])
def test_a_skill_that_is_not_for_the_model_is_hidden(config, tmp_path, value):
    skills = tmp_path / "skills"
    write(skills / "deploy", f"description: When: told\ndisable-model-invocation: {value}", "Push it.")
    write(skills / "tidy", "description: Tidies.\ndisable-model-invocation: false")
    agent = Agent(config, "anthropic", {"skills": skills})
    assert agent.chat() == ["tidy"]
    agent.say("Go on.")
    agent.use_own("load_skill", name="deploy")
    agent.chat()
    assert agent.seen == ["There is no skill 'deploy'. The skills are: tidy."]
    alone = Agent(config.replace(directory=tmp_path / "2"), "anthropic", {"skills": skills / "deploy"})
    assert (alone.chat(), "load_skill" in alone.offered) == ([], False)


def test_skills_beyond_the_cap_are_searched_for(config, tmp_path):
    for number in range(120):
        write(tmp_path / "skills" / f"s-{number}", f"description: Handles topic{number} " + "with care " * 20)
    agent = Agent(config, "openai-chat", {"skills": tmp_path / "skills", "pinned": "s-3", "tools": TOOLS})
    assert agent.chat() == ["s-3"]
    assert "and 70 more" in agent.sent
    assert agent.chat("What of topic77?") == ["s-77"]
    assert "s-99" in agent.chat("Run /s-99 on all the files that the customer sent over last night.")
    agent.say("And the others.")
    agent.use_own("load_skill", name="topic88")
    agent.use_own("search_tools", query="topic66")
    agent.use_own("load_skill", name="s-88")
    agent.chat()
    assert ('"s-88"' in agent.seen[0], '"s-66"' in agent.seen[1], "Follow the" in agent.seen[2]) == (True, True, True)
    assert (agent.sent.count("Not every skill"), agent.edits) == (1, [])


def test_a_list_that_was_sent_stays_when_the_cap_falls(config, sources):
    agent = Agent(config, "anthropic", sources)
    agent.chat()
    agent.sources = sources | {"search_skills_over": 0}
    agent.restart()
    assert (agent.chat("Go on."), "Not every skill" in agent.sent, agent.edits) == ([], False, [])


def test_the_model_can_read_a_skills_own_files_and_no_other(config, tmp_path):
    folder = write(tmp_path / "skills/pdf", body="See forms.md.")
    (folder / "references").mkdir()
    files = {"forms.md": "Fill it in.", "references/big.md": "x" * 60_000, "private.txt": "Mine.", "../up.md": "Mine."}
    for name, text in files.items():
        (folder / name).write_text(text)
    agent = Agent(config, "anthropic", {"skills": folder})
    for name in ["pdf", *(f"pdf/{name}" for name in files)]:
        agent.use_own("load_skill", name=name)
    agent.chat()
    assert "one of them: forms.md, references/big.md." in agent.seen[0]
    assert "Fill it in." in agent.seen[1]
    assert "larger than 50,000 bytes" in agent.seen[2]
    assert all("has no file" in text for text in agent.seen[3:5])
