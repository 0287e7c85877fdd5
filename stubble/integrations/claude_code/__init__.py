"""stubble in Claude Code and the Claude Agent SDK. No hook can edit history, so it only offloads."""

# The hook loads on first use: `gate` runs after every tool call, and has to start fast.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from stubble.integrations.claude_code.hook import OffloadHook
else:

    def __getattr__(name: str) -> object:
        if name != "OffloadHook":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from stubble.integrations.claude_code.hook import OffloadHook

        return OffloadHook


__all__ = ["OffloadHook"]
