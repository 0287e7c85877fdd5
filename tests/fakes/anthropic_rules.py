"""The shape of a valid Messages request."""

import re

from tests.fakes.claude import Claude
from tests.fakes.exchange import Json, Rejected, Request
from tests.fakes.prompt import parts_of

FIELDS = {
    *("model", "max_tokens", "messages", "system", "tools", "tool_choice", "thinking", "stream", "cache_control"),
    *("container", "diagnostics", "inference_geo", "metadata", "output_config", "service_tier", "speed"),
    *("stop_sequences", "billing_policy", "compaction", "context_management", "fallback_credit_token", "fallbacks"),
    *("mcp_servers", "resumption", "server_timeout_minutes", "thread"),
}
SAMPLING_FIELDS = {"temperature", "top_k", "top_p"}
BETA_FOR_FIELD = {"compaction": "compact-2026-09-04", "thread": "message-threads-2026-08-12"}
# Required and optional fields. Other types of block are only checked for other providers' markers.
BLOCK_FIELDS = {
    "text": ({"text"}, {"cache_control", "citations"}),
    "thinking": ({"thinking", "signature"}, set()),
    "redacted_thinking": ({"data"}, set()),
    "tool_use": ({"id", "name", "input"}, {"cache_control", "caller", "toolset_name"}),
    "tool_result": ({"tool_use_id"}, {"cache_control", "content", "is_error", "status", "toolset_name"}),
}
ROLE_FOR_BLOCK = {"thinking": "assistant", "tool_use": "assistant", "tool_result": "user"}
RESULT_PARTS = ("text", "image", "search_result", "document", "tool_reference", "browser_state")
FOREIGN_MARKERS = {"cachePoint", "prompt_cache_breakpoint"}
CALL_ID = re.compile(r"[a-zA-Z0-9_-]+")


def check_fields(request: Request) -> None:
    body = request.body
    allowed = FIELDS | SAMPLING_FIELDS if request.headers.get("anthropic-version") == "2023-06-01" else FIELDS
    _check_keys(body, "", {"model", "max_tokens", "messages"}, allowed)
    for name, beta in BETA_FOR_FIELD.items():
        if body.get(name) and beta not in request.betas:
            raise Rejected(f"{name}: Extra inputs are not permitted")
    if body.get("compaction"):
        for name in ("context_management", "stop_sequences"):
            if body.get(name):
                raise Rejected(f"compaction: cannot be combined with `{name}`")
        if (body.get("tool_choice") or {}).get("type") in ("any", "tool"):
            raise Rejected("compaction: cannot be combined with a `tool_choice` that forces a call")
    if body["max_tokens"] == 0 and body.get("stream"):
        raise Rejected("max_tokens: 0 is not supported when streaming")


def check_prompt(body: Json, claude: Claude) -> None:
    tools = body.get("tools") or []
    for index, tool in enumerate(tools):
        if tool.get("type") in (None, "custom"):
            _check_keys(tool, f"tools.{index}.custom.", {"name", "input_schema"}, tool.keys() - FOREIGN_MARKERS)
        elif tool["type"] == "function":
            raise Rejected(f"tools.{index}: Input tag 'function' found using 'type' does not match any expected tag")
    names = [tool["name"] for tool in tools if "name" in tool]
    if len(set(names)) < len(names):
        raise Rejected("tools: Tool names must be unique.")
    for index, block in enumerate(parts_of(body.get("system") or None)):
        _check_block(block, f"system.{index}", "system")
    if not body["messages"]:
        raise Rejected("messages: at least one message is required")
    for index, message in enumerate(body["messages"]):
        _check_message(message, f"messages.{index}", is_last=index == len(body["messages"]) - 1)
    _check_roles(body["messages"], claude)
    _check_pairing(body["messages"])


def _check_keys(value: Json, path: str, required: set[str], optional: set[str]) -> None:
    if missing := required - value.keys():
        raise Rejected(f"{path}{min(missing)}: Field required")
    if extra := value.keys() - required - optional - ({"type"} if path else set()):
        raise Rejected(f"{path}{min(extra)}: Extra inputs are not permitted")


def _check_message(message: Json, path: str, is_last: bool) -> None:
    role = message.get("role")
    if role not in ("user", "assistant", "system"):
        raise Rejected(f'{path}.role: Unexpected role "{role}"')
    _check_keys(message, f"{path}.", {"role", "content"}, {"clear_at", "output_config"} if role == "system" else set())
    if not message["content"]:
        if (is_last and role == "assistant") or message.get("output_config"):
            return
        raise Rejected(
            f"{path}: all messages must have non-empty content except for the optional final assistant message"
        )
    for index, block in enumerate(parts_of(message["content"])):
        _check_block(block, f"{path}.content.{index}", role)
        if block.get("cache_control") and message.get("clear_at"):
            raise Rejected(f"{path}.content.{index}: cache_control cannot be set in a message with `clear_at`")


def _check_block(block: Json, path: str, role: str) -> None:
    kind = block.get("type")
    if kind is None:
        raise Rejected(f"{path}.type: Field required")
    _check_keys(block, f"{path}.{kind}.", *BLOCK_FIELDS.get(kind, (set(), block.keys() - FOREIGN_MARKERS)))
    if ROLE_FOR_BLOCK.get(kind, role) != role:
        raise Rejected(f"{path}: `{kind}` blocks can only be in `{ROLE_FOR_BLOCK[kind]}` messages")
    if kind == "text" and not block["text"].strip():
        problem = "contain non-whitespace text" if block["text"] else "be non-empty"
        raise Rejected(f"{path}: text content blocks must {problem}")
    if kind == "tool_use" and not CALL_ID.fullmatch(block["id"]):
        raise Rejected(f"{path}.tool_use.id: String should match pattern '^{CALL_ID.pattern}$'")
    if kind == "tool_use" and not isinstance(block["input"], dict):
        raise Rejected(f"{path}.tool_use.input: Input should be a valid dictionary")
    if kind == "tool_result":
        _check_result(block, f"{path}.tool_result")


def _check_result(block: Json, path: str) -> None:
    if "status" in block and "is_error" in block:
        raise Rejected(f"{path}: `status` cannot be combined with `is_error`")
    if block.get("is_error") and not block.get("content"):
        raise Rejected(f"{path}: content cannot be empty if `is_error` is true")
    for index, part in enumerate(parts_of(block.get("content") or None)):
        if part.get("type") not in RESULT_PARTS:
            raise Rejected(f"{path}.content.{index}: Input tag {part.get('type')!r} does not match any expected tag")
        if part.get("cache_control"):
            raise Rejected(f"{path}.content.{index}: cache_control may not be specified within `tool_result.content`")
        if not isinstance(block["content"], str):
            _check_block(part, f"{path}.content.{index}", "user")


def _check_roles(messages: list[Json], claude: Claude) -> None:
    roles = [message["role"] for message in messages]
    if roles[0] != "user" and [block["type"] for block in parts_of(messages[0]["content"])][:1] != ["compaction"]:
        raise Rejected('messages.0: the first message must use the "user" role')
    for index, role in enumerate(roles):
        if role != "system":
            continue
        if not claude.takes_system_messages:
            raise Rejected(f"messages.{index}: role 'system' is not supported on this model")
        if roles[index - 1] == "assistant" or roles[index + 1 : index + 2] == ["user"]:
            raise Rejected(
                f"messages.{index}: role 'system' must follow a 'user' message, and be last or precede an "
                "'assistant' message"
            )


def _check_pairing(messages: list[Json]) -> None:
    # The API joins neighbouring messages of one role before it pairs calls with results.
    turns: list[tuple[int, str, list[Json]]] = []
    for index, message in enumerate(messages):
        if not turns or turns[-1][1] != message["role"]:
            turns.append((index, message["role"], []))
        turns[-1][2].extend(parts_of(message["content"]))

    seen: set[str] = set()
    running: set[str] = set()
    waiting: list[str] = []
    for index, _, blocks in [*turns, (len(messages), "user", [])]:
        _check_answers(index, blocks, waiting, running)
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if len(set(waiting) - seen) < len(waiting):
            raise Rejected(f"messages.{index}: `tool_use` ids must be unique")
        seen.update(waiting)


def _check_answers(index: int, blocks: list[Json], waiting: list[str], running: set[str]) -> None:
    unanswered, leading = list(waiting), True
    for position, block in enumerate(blocks):
        leading = leading and block["type"] == "tool_result"
        if block["type"] != "tool_result":
            continue
        call = block["tool_use_id"]
        if call not in unanswered and call not in running:
            raise Rejected(
                f"messages.{index}.content.{position}: unexpected `tool_use_id` found in `tool_result` blocks: {call}. "
                "Each `tool_result` block must have a corresponding `tool_use` block in the previous message."
            )
        if leading and call in unanswered:
            unanswered.remove(call)
        (running.add if block.get("status") == "running" else running.discard)(call)
    if unanswered:
        raise Rejected(
            f"messages.{index - 1}: `tool_use` ids were found without `tool_result` blocks immediately after: "
            f"{', '.join(unanswered)}. Each `tool_use` block must have a corresponding `tool_result` block in the next "
            "message."
        )
