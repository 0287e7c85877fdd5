"""The retrieval tool's name. It is apart from the tool's arguments, which need pydantic."""

TOOL_NAME = "read_output"


def is_retrieval_tool(name: str) -> bool:
    """Hosts put their own prefix on a tool's name, as in `mcp__stubble__read_output`."""
    lowered = name.lower()
    return lowered == TOOL_NAME or lowered.endswith(tuple(joint + TOOL_NAME for joint in ("__", ".", "/", ":")))
