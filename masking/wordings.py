"""How each client and framework words what it puts into a history. No other file knows their phrases.

tests/proxy/test_client_wordings.py checks these against the real clients.
"""

import re
from typing import Literal, NamedTuple


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


class Attachment(NamedTuple):
    """Text that a client adds to a result. It opens a line with `mark`, and what follows that matches `then`."""

    sort: Literal["typed", "instructions", "passing"]
    mark: str
    then: str
    closing: str


_REMINDER, _REMINDER_END = "<system-reminder>", "</system-reminder>"

_ATTACHMENTS = (
    # Claude Code
    Attachment("typed", _REMINDER, r"\s*The user sent (?:a new|the following) message", _REMINDER_END),
    Attachment("typed", _REMINDER, r"\s*[^\n]{0,200} arrived in the bound thread while you were", _REMINDER_END),
    Attachment("instructions", _REMINDER, r"\s*Contents of [^\n]{1,1000}:\n", _REMINDER_END),
    Attachment("instructions", _REMINDER, r"\s*(?:Plan mode is active|## Exited Plan Mode)", _REMINDER_END),
    Attachment("passing", _REMINDER, r"\s*(?:<total_tokens>|Token usage: |USD budget: )", _REMINDER_END),
    Attachment("passing", _REMINDER, r"\s*The (?:task tools|TodoWrite tool) ha(?:s|ve)n't been used", _REMINDER_END),
    Attachment("passing", _REMINDER, r"\s*Whenever you read a file, you should consider", _REMINDER_END),
    Attachment("passing", "<local-command-caveat>", "", "</local-command-caveat>"),
    Attachment("passing", "<total_tokens>", r"\d+ tokens left", "</total_tokens>"),
    # opencode
    Attachment("instructions", _REMINDER, r"\s*Instructions from: ", _REMINDER_END),
    # Gemini CLI
    Attachment("instructions", "--- Newly Discovered Project Context ---", "", "--- End Project Context ---"),
)
ATTACHMENT_MARKS = {each.mark for each in _ATTACHMENTS}
ATTACHMENT = re.compile(
    "^(?:" + "|".join(f"({re.escape(each.mark)}{each.then})" for each in _ATTACHMENTS) + ")", re.MULTILINE
)


def attachment_of(match: re.Match[str]) -> Attachment:
    return _ATTACHMENTS[(match.lastindex or 1) - 1]


# Text that comes as a message of the user or the system, though nobody typed it. Each is matched at the start.

INSTRUCTIONS_IN_MESSAGE = _any_of(
    r"Base directory for this skill: |Plan mode is active|## Exited Plan Mode",  # Claude Code
    r"<system-reminder>\s*(?:Contents of |Codebase and user instructions|As you answer the user)",
    r"A plan file exists from plan mode|The following skills were invoked",
    r"<skill>\n|# AGENTS\.md instructions|<user_instructions>",  # Codex
    r"<system-reminder>\s*(?:Plan mode is active|Your operational mode has changed)",  # opencode
)
# Of the instructions that set the client's mode, only the latest holds. This matches a text that has nothing else.
MODE_CHANGE = re.compile(
    r"\s*(?:<system-reminder>\s*)?(?:Plan mode is active|## Exited Plan Mode|Your operational mode has changed)"
    r"(?!.*<system-reminder>|.*</system-reminder>\s*\S)",
    re.DOTALL,
)
# Claude Code: a result that the next text is the skill of, unless that text is a message typed in mid-turn.
SKILL_FOLLOWS = re.compile(r"Launching skill: ")
TYPED_IN_MESSAGE = re.compile(r"(?:<system-reminder>\s*)?The user sent ")
SUMMARY_IN_MESSAGE = _any_of(
    r"This session is being continued from a previous conversation",  # Claude Code
    r"Another language model started to solve this problem",  # Codex
    r"<state_snapshot>",  # Gemini CLI
    r"Here is a summary of the conversation to date|You are in the middle of a conversation that has",  # LangChain
)
NOTICE_IN_MESSAGE = _any_of(
    r"<(?:system-reminder|task-notification|local-command-|ide_opened_file)",  # Claude Code
    r"<command-name>[^<]*</command-name>\s*<command-message>[^<]*</command-message>\s*<command-args></command-args>",
    r"\[Request interrupted by user|The user hasn't heard from you|Note: [^\n]+ changed on disk since you",
    r"(?:Pre|Post)ToolUse:\S+ hook |The (?:task tools|TodoWrite tool) ha(?:s|ve)n't been used",
    r"(?:The coordinator|Another Claude session|A peer session) sent a message",
    r"<(?:turn_aborted|subagent_notification|environment_context|token_budget)>",  # Codex
    r"<session_context>|\[System: |Background execution update:\n",  # Gemini CLI
)
NOTICES_AHEAD_OF_WORDS = re.compile(
    r"(?:\s*<(system-reminder|ide_opened_file|local-command-\w+|bash-std\w+|session_context|environment_context"
    r"|turn_aborted)>.*?</\1>"
    r"|\s*\[Request interrupted.*?\])+",
    re.DOTALL,
)

# What a result says of its call. Each is matched at the start.

# Codex puts these lines ahead of every answer.
_CODEX_HEADER = (
    r"(?:(?:Script (?:completed|failed|running)|Command: |Chunk ID: |Wall time|Process (?:exited|running) "
    r"|Original token count: |Total output lines: |Exit code: )[^\n]*\n){1,6}Output:\s*(?:Script error:\n)?"
)

REFUSAL = _any_of(
    r"The user doesn't want to (?:proceed with this tool use|take this action)(?![\s\S]{0,400}stopped while running)",
    r"Permission for this tool use was denied\. The tool use was rejected|Denied by user(?! \w)",  # Claude Code
    rf"(?:{_CODEX_HEADER})?(?:(?i:(?:\w+ )?(?:command|patch|call) )|\w{{1,40}} failed[^\n]{{0,300}}\W)"
    r"rejected by user(?! approval settings)",
    r'Tool "[^"\n]+" was canceled by the user|\[Operation Cancelled\] Reason: User denied',  # Gemini CLI
    r"The user (?:rejected permission to use|dismissed this question)",  # opencode
    r"User rejected (?:the tool call|tool use)",  # LangChain, deepagents
    r"The tool call was denied\.",  # Pydantic AI
    r"Tool execution was not approved\.",  # OpenAI Agents SDK
)
# The Claude Agent SDK gives a person's reason for refusing one of these as a bare error. Their own errors have a form.
BARE_REFUSAL_TOOLS = ("Bash", "Write", "Edit", "MultiEdit", "NotebookEdit", "ExitPlanMode")
TOOLS_OWN_ERROR = re.compile(
    r"(?i:error|exception|fail|fatal|denied|not found|no such|timed out|exit code|\[Request inter|\[Tool call)|^\S+: "
)
# The call was stopped, has not ended yet, or was changed before it ran.
UNFINISHED = _any_of(
    r"The user doesn't want to proceed|\[Request interrupted|\[Tool call (?:did not|not comp|stopped)",  # Claude Code
    r"Command running in background",
    r"Script running with cell ID|(?:Wall time: [^\n]*\n|command )?aborted by user",  # Codex
    r"\[Operation Cancelled\]|Command was cancelled by user",  # Gemini CLI
    r"Tool execution aborted|\[Tool execution was interrupted",  # opencode
    r"Tool call \S+ with id \S+ did not complete|The tool call was interrupted",  # deepagents, Pydantic AI
    r"Note: a human reviewer replaced this tool call",  # LangChain
)
FAILURE = _any_of(
    r"<tool_use_error>",  # Claude Code
    r"apply_patch verification failed|Script failed\n",  # Codex
    r"Could not find oldString|Found multiple matches for oldString",  # opencode
    r"An error occurred while running the tool",  # OpenAI Agents SDK
    r"(?i:error(?::| \w)|failed to )",
)
EDIT_SUCCESS = _any_of(
    r"The file [^\n]+ has been updated|File created successfully",  # Claude Code
    rf"(?:{_CODEX_HEADER})?Success\. Updated the following files|Script completed\n[^\n]*\nOutput:\s*\{{\}}\s*$",
    r"Successfully (?:modified|created|overwrote|replaced) |Created new file: ",  # Gemini CLI, deepagents
    r"Edit applied successfully|Wrote file successfully",  # opencode
)
# Words of any tool.
SUCCESS = re.compile(r"(?i:ok|done|success\w*|updated|wrote|written|(?:file )?(?:created|saved|edited|written))\b")
NOTHING_CHANGED = re.compile(r"[A-Za-z ]{1,40} (?:0|no) (?:file|instance|occurrence|change|replacement)")
DOUBT = re.compile(
    r"(?i:\b(?:denied|declined|rejected|refused|blocked|cancell?ed|forbidden|error|failed|unable|cannot|can't|could not"
    r"|couldn't|no such|read-only|does not exist|not (?:approved|allowed|permitted|found|executed|written))\b)"
)

# Lines that a client puts around an output.

OPENING_FRAME = _any_of(
    _CODEX_HEADER,
    r"<untrusted_context[^\n]*>\nOutput: ",  # Gemini CLI
    r"<path>[^\n]*</path>\n<type>file</type>\n<content>\n",  # opencode
    r"<returncode>-?\d+</returncode>\n<output>\n",  # mini-swe-agent
)
CLOSING_FRAME = _any_of(
    r"Shell cwd was reset to .*",  # Claude Code
    r"</untrusted_context>|Process Group PGID: .*|Background PIDs: .*|Exit Code: -?\d+",  # Gemini CLI
    r"</content>|\((?:End of file|Showing lines) .*\)",  # opencode
    r"</output(?:_tail)?>|</observation>|\((?:Open file|Current directory): .*\)|bash-\$",  # The SWE-agent family
    r"\[Command \w+ with exit code -?\d+\]",  # deepagents
)
# An exit code that follows the output. It is matched at the end.
CLOSING_EXIT_CODE = _any_of(
    r"\nExit Code: (-?\d{1,10})\n(?:[^\n]*\n){0,3}</untrusted_context>\s*$",  # Gemini CLI
    r"\n\[Command \w+ with exit code (-?\d{1,10})\]\s*$",  # deepagents
)

# Tools, as patterns for `masking.matches`.

QUESTION_TOOLS = ("AskUserQuestion", "request_user_input", "question", "user_input", "ask_user*", "ask_human", "human")
PLAN_TOOLS = ("ExitPlanMode", "exit_plan_mode", "plan_exit")
PLAN_APPROVAL = _any_of(r"User (?:has )?approved ", r"Plan approved\.")
# Where the approval does not hold the plan, an argument does, or a file that the agent wrote.
PLAN_IN_APPROVAL = re.compile(r"^## Approved Plan|^The plan as the user edited it", re.MULTILINE)
# Codex has no such tool: a reply proposes the plan, and the user's next message approves it.
PLAN_IN_REPLY, PLAN_APPROVAL_IN_MESSAGE = "<proposed_plan>", "Implement the plan"
PLAN_FILE_ARGUMENTS = ("plan_filename", "planFilePath")
PLAN_FILE = re.compile(r"(?:^|/)plans?/[^/]+\.md$")

# One call gives the whole list.
TODO_LIST_TOOLS = ("TodoWrite", "todo_write", "update_plan", "write_todos", "write_plan")
TODO_CALL_IN_SCRIPT = "tools.update_plan("
TODO_LISTS = ("todos", "plan", "items")
# One call makes or changes one item.
TODO_ITEM_TOOLS = ("TaskCreate", "TaskUpdate", "tracker_create_task", "tracker_update_task")
TODO_IDS = ("taskId", "task_id", "id")
TODO_MADE = re.compile(r"(?:#|^Created task )(\w+)")
TODO_TITLES = ("subject", "content", "step", "title", "description")
TODO_CLOSED = ("completed", "done", "closed", "cancelled", "deleted")
