import json

import pytest

from masking import Result, classify, is_excluded, origin, title

SEARCH = "text(await tools.mcp__docs__search({q: 'tax'}))"
MAKE = 'text(await tools.exec_command({workdir: "/a (b)", cmd: "make \\"all\\""}))'


def printed(*values):
    return "Script completed\nWall time 0.1 seconds\nOutput:\n\n" + "\n".join(map(json.dumps, values))


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        (SEARCH, "lookup"),
        ('const r = await tools["mcp__fs__read_file"] ({path: p});', "read"),
        ("text(`Found: ${await tools.web_search({q: 1})}`)", "lookup"),
        (f"{SEARCH}; await tools.apply_patch(patch)", "edit"),
        (f"// Don't tools.apply_patch(x)\n{SEARCH}; text('tools.spawn_agent()')", "lookup"),
        ("text(1 + 1)", "shell"),
    ],
)
def test_a_script_has_the_kind_of_the_tools_that_it_calls(script, kind):
    assert classify("exec", script) == classify("functions.exec", {"input": script}) == kind


def test_only_exec_takes_a_script():
    assert classify("apply_patch", SEARCH) == "edit"


def test_settings_match_the_inner_tool_and_the_outer():
    for pattern in ("mcp__docs__*", "exec"):
        assert classify("exec", SEARCH, {pattern: "agent"}) == "agent"
        assert is_excluded(Result("exec", f"{MAKE}; {SEARCH}", ""), [pattern])
    assert not is_excluded(Result("exec", MAKE, ""), ["mcp__docs__*"])


def test_a_stub_names_the_inner_tool_its_command_and_its_exit_code():
    result = Result("exec", MAKE, printed({"exit_code": 2, "output": "no rule"}))
    assert origin(result) == """tools.exec_command: 'make "all"'"""
    assert title(result, "shell").startswith(f"{origin(result)}, exit=2, ")


def test_of_several_commands_the_one_that_failed_gives_the_exit_code():
    script = "const cmd = `ls`; text(await tools.exec_command({cmd})); text(await tools.exec_command({cmd: 'pwd'}))"
    result = Result("exec", script, printed({"exit_code": 0, "output": ""}, {"exit_code": 1, "output": ""}))
    assert title(result, "shell").startswith("tools.exec_command: 'ls; pwd', exit=1, ")


def test_a_patch_in_a_variable_is_described_as_an_edit():
    script = r'const patch = "*** Update File: a.py\n@@\n-x\n+y\n+z"; text(await tools.apply_patch(patch))'
    assert title(Result("exec", script, "{}"), "edit") == "tools.apply_patch: 'a.py', +2 -1 lines"
