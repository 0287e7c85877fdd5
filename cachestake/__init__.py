"""Provider-agnostic cache hints, the strategy that ranks them, and adapters that turn them into markers."""

from cachestake.adapters import Adapter
from cachestake.adapters.anthropic import AnthropicAdapter
from cachestake.adapters.bedrock import BedrockAdapter
from cachestake.adapters.blocks import unmarked
from cachestake.adapters.openai import GatewayAdapter, OpenAIAdapter
from cachestake.hints import TTL_SECONDS, CacheHint, Marker, Ttl
from cachestake.pace import Pace
from cachestake.placement import Staked, stake
from cachestake.strategy import Layout, plan_hints

__all__ = [
    "TTL_SECONDS",
    "Adapter",
    "AnthropicAdapter",
    "BedrockAdapter",
    "CacheHint",
    "GatewayAdapter",
    "Layout",
    "Marker",
    "OpenAIAdapter",
    "Pace",
    "Staked",
    "Ttl",
    "plan_hints",
    "stake",
    "unmarked",
]
