"""What a model's id says about it."""

import re
from functools import lru_cache

# OpenAI's open-weight models are served by others, who do not take its parameters.
_NAME = re.compile(r"(?:claude-|gpt-(?!oss)|(?<![\w.-])o\d).*")
_RELEASE_SUFFIX = re.compile(r"(?:-\d{8}|-\d{4}-\d\d-\d\d|-latest)?(?:-v\d+)?(?:[:@\[].*)?$")
_CLAUDE_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d{1,2})(?![\da-z])")
# One digit, since Azure calls GPT-3.5 "gpt-35".
_GPT_VERSION = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)")
_FAMILIES = {
    "claude": r"claude",
    "gpt": r"^(?:gpt-(?!oss)|o\d)",
    "nova": r"(?:amazon[./]|\b)nova-(?:\d|micro|lite|pro\b|premier)",
    "gemini": r"\bgemini\b",
}
_OTHER_VENDORS = re.compile(
    r"(?<![a-z])(?:gpt-oss|deepseek|kimi|moonshot|qwen|qwq|glm|minimax|(?:code|tiny)?llama|gemma|grok|phi|granite|jamba"
    r"|(?:mi|mini|magi|code|dev)stral|[mp]ixtral|cohere|command-[ar]|titan|nemotron|smollm|olmo|sonar)(?![a-z])"
)


@lru_cache(maxsize=1024)
def canonical(model: str) -> str:
    """The name of a Claude or GPT model without its route, region or date. Any other id is only put in lower case."""
    found = _NAME.search(model.lower().rpartition("/")[2])
    if not found:
        return model.lower()
    name = _RELEASE_SUFFIX.sub("", found[0], count=1)
    return name.replace(".", "-") if name.startswith("claude") else name


def family_of(name: str) -> str:
    return next((family for family, pattern in _FAMILIES.items() if re.search(pattern, name)), "other")


def names_a_vendor(name: str) -> bool:
    return family_of(name) != "other" or bool(_OTHER_VENDORS.search(name))


def claude_version(name: str) -> int:
    """The major version, or 0 if the name has none or is not Claude's."""
    return int(found[1]) if (found := _CLAUDE_VERSION.search(name)) else 0


def gpt_version(name: str) -> tuple[int, int]:
    """The major and minor version, or zeros if the name has none or is not GPT's."""
    if found := _GPT_VERSION.match(name):
        return int(found[1]), int(found[2] or 0)
    return 0, 0


def route_rejects_cache_key(model: str, *, takes_breakpoints: bool) -> bool:
    """LiteLLM refuses `prompt_cache_key` on Bedrock's Converse route, and for Bedrock's GPT models before 5.6."""
    route = model.lower().split("/")[:-1]
    return "bedrock_converse" in route or ("bedrock" in route and ("converse" in route or not takes_breakpoints))
