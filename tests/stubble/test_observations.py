import pytest
from hypothesis import given
from hypothesis import strategies as st

from masking import Result, classify, title
from stubble.observations import ObservedCall, observed_call


def calling(*calls):
    listed = [{"id": "c", "type": "function", "function": {"name": name, "arguments": given}} for name, given in calls]
    return f"Calling tools:\n{listed}"


FENCED = "I will look.\n```\nls -a\n```"
CODE = "Thought: count.\n<code>\nprint(2)\n</code>"
CODE_CALL = f"{CODE}\n{calling(('python_interpreter', 'print(2)'))}"
SEARCH = calling(("web_search", {"query": "rye"}))
MINI = "<returncode>0</returncode>\n<output>\na.py\n</output>"
LOGS = "Observation:\nExecution logs:\n2\nLast output from code snippet:\nNone"
ERROR = "Call id: c\nError:\nNo such name\nNow let's retry: take care not to repeat previous errors! If you have\n"
PROMPT = "\n(Open file: n/a)\n(Current directory: /repo)\nbash-$"
LS = ("bash", {"command": "ls -a"})
PRINT = ("python", {"command": "print(2)"})
FUNCTION = "<function=bash>\n<parameter=command>ls -a</parameter>\n</function>"
VIEW = "<function=str_replace_editor>\n<parameter=command>view</parameter>\n<parameter=path>/a</parameter>\n</function>"

OBSERVATIONS = [
    (MINI, "THOUGHT: look.\n\n```mswea_bash_command\nls -a\n```", LS, 0, False),
    (MINI, "<mswea_bash_command>ls -a</mswea_bash_command>", LS, 0, False),
    (MINI.replace(">0<", ">2<"), "```bash\nls -a\n```", LS, 2, True),
    (f"<exception>Timed\nout</exception>\n{MINI.replace('>0<', '>-1<')}", FENCED, LS, -1, True),
    ("<returncode>0</returncode>\n<warning>\nLong.\n</warning><output_tail>\nz\n</output_tail>", FENCED, LS, 0, False),
    (LOGS, CODE_CALL, PRINT, None, False),
    (LOGS, CODE, PRINT, None, False),
    (ERROR, CODE_CALL, PRINT, None, True),
    (f"Observation:\nExecution logs:\n1\n\n{ERROR}", CODE_CALL, PRINT, None, True),
    ("Observation:\nRye is a grass.", SEARCH, ("web_search", {"query": "rye"}), None, False),
    ("Observation:\n1\n2", calling(("a", {"n": 1}), ("b", {})), ("a + b", [{"n": 1}, {}]), None, False),
    (f"a.py{PROMPT}", f"Not this:\n```python\nx = 1\n```\n{FENCED}", LS, None, False),
    (f"a.py{PROMPT}", "DISCUSSION\nLook.\n<command>\nls -a\n</command>", LS, None, False),
    ("EXECUTION RESULT of [bash]:\na.py", FUNCTION, LS, None, False),
    ("New Terminal Output:\na.py", r'{"commands": [{"keystrokes": "ls -a\n"}]}', ("terminal", LS[1]), None, False),
    ("<observation>\na.py\n</observation>", FENCED, LS, None, False),
    ("OBSERVATION:\n1 x = 1", VIEW, ("str_replace_editor", {"command": "view", "path": "/a"}), None, False),
]


@pytest.mark.parametrize(("text", "reply", "action", "exit_code", "failed"), OBSERVATIONS)
def test_an_observation_needs_its_shape_and_an_action(text, reply, action, exit_code, failed):
    assert observed_call(text, reply) == ObservedCall(*action, len(text), exit_code, failed)
    assert observed_call(text, "What did it print?") is None
    assert observed_call("Thanks. Now the tests, please.", reply) is None


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ("Observation: this fails on Windows.", FENCED),
        ("Observation:\nThis fails on Windows.", FENCED),
        ("Observation:\nThis fails on Windows.", CODE),
        ("Observation:\nOdd.", "Calling tools:\nis what I would do next."),
        ("Observation:\nOdd.", "Calling tools:\n[1]"),
        (f"Why do I get this?\n{MINI}", FENCED),
        ("Error:\nNo such file. What now?", FENCED),
        ("Commands not executed. The user rejected your commands with the following message: no", FENCED),
        ("New task:\nCount again.", CODE_CALL),
        ("Observation:\nUse the blue one.", calling(("user_input", {"question": "Which?"}))),
        (f"Solve this issue.\nISSUE:\nIt is slow.\n{PROMPT}", "The example is done.\n```\nsubmit\n```"),
    ],
)
def test_a_persons_message_is_left_alone(text, reply):
    assert observed_call(text, reply) is None


@pytest.mark.parametrize(
    ("output", "added", "reply"),
    [
        (LOGS, f"\nNew task:\nExplain this:\nNew task:\n{ERROR}", CODE_CALL),
        (LOGS, "\nBased on the above, please provide an answer to the following user task:\nCount.", CODE_CALL),
        (MINI, "\nInterrupted by user: never print </output>", FENCED),
        (f"a.py{PROMPT}", f"\nSolve this issue.{PROMPT}", FENCED),
    ],
)
def test_what_follows_the_output_is_not_part_of_it(output, added, reply):
    assert observed_call(output + added, reply) == observed_call(output, reply)
    assert observed_call(output, reply).end == len(output)


def test_the_users_pattern_adds_a_shape():
    pattern = r"RESULT (?P<exit_code>\w+)\n(?P<output>(?s:.*?))\nEND"
    found = observed_call("RESULT 3\nfull\nEND\nHurry up.", "Let me see.\nRUN df\n", pattern)
    assert found == ObservedCall("tool", {"command": "RUN df"}, len("RESULT 3\nfull"), 3, True)
    assert observed_call("RESULT ok\nfull\nEND", FENCED, pattern) == ObservedCall(*LS, len("RESULT ok\nfull"))
    assert observed_call("> all of it", FENCED, "> ").end == len("> all of it")
    assert observed_call(MINI, FENCED, pattern) == observed_call(MINI, FENCED)
    assert observed_call("Is RESULT 3\nfull\nEND bad?", FENCED, pattern) is None
    assert observed_call("> A task", "", "> ") is None


def test_a_stub_can_be_titled_from_the_call():
    call = observed_call(MINI, FENCED)
    result = Result(call.tool, call.arguments, MINI, call.failed, call.exit_code)
    assert title(result, classify(call.tool)) == "bash: 'ls -a', exit=0, 4 lines"
    assert classify(observed_call(LOGS, CODE_CALL).tool) == "shell"


PIECES = st.lists(st.sampled_from([each for case in OBSERVATIONS for each in case[:2]]) | st.text(max_size=5))


@given(PIECES.map("".join), PIECES.map("".join))
def test_any_text_is_either_refused_or_given_an_end_inside_it(text, reply):
    call = observed_call(text, reply)
    assert call is None or 0 < call.end <= len(text)
