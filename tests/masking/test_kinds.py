import pytest

from masking import Result, classify, is_instructions, matches

TOOLS = {
    "search": ["Grep", "GLOB", "list_dir", "mcp__filesystem__search_files", "listDirectory"],
    "read": ["Read", "read_file", "readFile", "read-file", "mcp__fs__read_text_file", "fs.read_file"],
    "lookup": ["WebFetch", "web_search", "mcp__linear-server__get_issue", "getIssue", "list-repos", "read_output"],
    "shell": ["Bash", "exec_command", "container.exec", "functions.shell", "runCommand", "bash_code_execution"],
    "edit": ["Edit", "MultiEdit", "Write", "apply_patch", "writeFile", "fs/edit_file"],
    "agent": ["Task", "Agent", "spawn_agent", "AskUserQuestion"],
    "other": ["book_flight", "listen", "GETAWAY", "mcp__read__delete_all", ""],
}


@pytest.mark.parametrize(("tool", "kind"), [(tool, kind) for kind, tools in TOOLS.items() for tool in tools])
def test_the_usual_names_are_known(tool, kind):
    assert classify(tool) == kind


def test_the_text_editor_is_classed_by_its_command():
    assert classify("str_replace_based_edit_tool", {"command": "view"}) == "read"
    assert classify("str_replace_based_edit_tool", {"command": "create"}) == "edit"
    assert classify("str_replace_editor", "not a mapping") == "edit"


def test_overrides_come_first_and_in_order():
    overrides = {"mcp__db__drop*": "agent", "mcp__db__*": "lookup", "bash": "other"}
    tools = ["mcp__db__drop_table", "MCP__DB__rows", "Bash", "Grep"]
    assert [classify(tool, overrides=overrides) for tool in tools] == ["agent", "lookup", "other", "search"]


def test_patterns_match_in_any_case_with_or_without_the_prefix():
    assert matches("mcp__notes__Recall", ["recall"])
    assert matches("mcp__notes__recall", ["MCP__notes__*"])
    assert not matches("recall_all", ["recall"])
    assert not matches("recall", [])


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Skill", {"skill": "deploy"}),
        ("mcp__kit__load_skill", {"name": "deploy"}),
        ("read_file", {"path": "C:\\skills\\deploy\\skill.md"}),
        ("str_replace_editor", {"command": "view", "path": "/skills/deploy/SKILL.md"}),
        ("Bash", {"command": "cd skills && cat 'my deploy/SKILL.md' | head -500"}),
        ("shell", {"command": ["bash", "-lc", "sed -n '1,200p' deploy/SKILL.md"]}),
        ("exec", 'text(await tools.exec_command({cmd: "cat deploy/SKILL.md"}))'),
    ],
)
def test_a_skill_is_instructions_however_it_was_loaded(tool, arguments):
    assert is_instructions(Result(tool, arguments, "Always sign."))
    assert classify(tool, arguments) == "agent"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("list_skills", {}),
        ("Read", {"file_path": "docs/UPSKILL.md"}),
        ("Write", {"file_path": "deploy/SKILL.md"}),
        ("Grep", {"pattern": "sign", "path": "deploy/SKILL.md"}),
        ("Bash", {"command": "cat build.log; find . -name SKILL.md"}),
        ("Bash", {"command": "cat > deploy/SKILL.md"}),
    ],
)
def test_other_work_on_skills_is_not_instructions(tool, arguments):
    assert not is_instructions(Result(tool, arguments, "text"))
    assert classify(tool, arguments) != "agent"
