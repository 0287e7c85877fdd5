"""One small conversation, written for each adapter, with the fake that judges it."""

from dataclasses import dataclass

from cachestake import Adapter, AnthropicAdapter, BedrockAdapter, GatewayAdapter, OpenAIAdapter
from tests.fakes import FAKES, Call, Reply
from tests.loop import SYSTEM


@dataclass(frozen=True)
class Wire:
    name: str
    format: str
    model: str
    adapter: Adapter

    @property
    def key(self):
        return "input" if self.format == "openai-responses" else "messages"

    @property
    def is_claude(self):
        return "claude" in self.model

    def fake(self):
        return FAKES[self.format](accept_foreign_signatures=True)

    def text(self, text):
        kind = {"bedrock": {}, "openai-responses": {"type": "input_text"}}.get(self.format, {"type": "text"})
        return {**kind, "text": text}

    def user(self, *texts):
        return {"role": "user", "content": [self.text(text) for text in texts]}

    def request(self, tools=1):
        schema = {"type": "object"}
        names = [f"tool{number}" for number in range(tools)]
        system, messages = [self.text(SYSTEM)], [self.user("Fix the build.")]
        if self.format == "bedrock":
            specs = [{"toolSpec": {"name": name, "inputSchema": {"json": schema}}} for name in names]
            return {"modelId": self.model, "system": system, "toolConfig": {"tools": specs}, "messages": messages}
        if self.format == "anthropic":
            specs = [{"name": name, "input_schema": schema} for name in names]
            return {"model": self.model, "max_tokens": 100, "system": system, "tools": specs, "messages": messages}
        specs = [{"name": name, "parameters": schema} for name in names]
        specs = [{"type": "function", **({"function": spec} if self.key == "messages" else spec)} for spec in specs]
        return {"model": self.model, "tools": specs, self.key: [{"role": "system", "content": system}, *messages]}

    def extend(self, fake, request, *, calls=1, thinks=False, sent=None):
        """`request` with the reply to it, and then its results or the user's next words."""
        fake.script = [Reply("Looking.", "Hmm." if thinks else None, [Call("tool0")] * calls)]
        turn = fake.turn(fake.send(sent or request), [f"Result {number}." for number in range(calls)])
        return {**request, self.key: [*request[self.key], *turn, *([] if calls else [self.user("Go on.")])]}

    def mark(self, blocks, index, ttl="5m"):
        """Mark a block in place, as a caller would."""
        if self.format == "bedrock":
            blocks.insert(index + 1, {"cachePoint": {"type": "default", "ttl": ttl}})
        elif self.is_claude:
            blocks[index]["cache_control"] = {"type": "ephemeral", "ttl": ttl}
        else:
            blocks[index]["prompt_cache_breakpoint"] = {"mode": "explicit"}

    def tools(self, request):
        return request.get("toolConfig", request)["tools"]

    def system(self, request):
        return request.get("system") or request[self.key][0]["content"]


ANTHROPIC = Wire("anthropic", "anthropic", "claude-opus-5-6", AnthropicAdapter())
BEDROCK = Wire("bedrock", "bedrock", "us.anthropic.claude-opus-5-6", BedrockAdapter())
GATEWAY = Wire("gateway", "openai-chat", "anthropic/claude-opus-5.6", GatewayAdapter())
CHAT = Wire("chat", "openai-chat", "gpt-5.6-sol", OpenAIAdapter("messages"))
RESPONSES = Wire("responses", "openai-responses", "gpt-6.2-sol", OpenAIAdapter("input"))
CLAUDE_WIRES = [ANTHROPIC, BEDROCK, GATEWAY]
WIRES = [*CLAUDE_WIRES, CHAT, RESPONSES]
