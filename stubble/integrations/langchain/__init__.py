"""stubble in LangChain: `create_agent(..., middleware=[StubbleMiddleware()])`."""

from stubble.errors import needs_extra

with needs_extra("langchain"):
    from stubble.integrations.langchain.deep_agents import DeepAgentsMiddleware
    from stubble.integrations.langchain.middleware import StubbleMiddleware

__all__ = ["DeepAgentsMiddleware", "StubbleMiddleware"]
