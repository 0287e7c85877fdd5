"""The tests' agent loop with a catalog, and a fake of the Messages API that knows deferred tools."""

from stubble import Catalog, Conversation
from tests.fakes import Call, FakeAnthropic, Rejected
from tests.fakes.prompt import parts_of
from tests.loop import Loop, comparable, dumped

LOADS_LATE = ("anthropic", "openai-responses")


class DeferringAnthropic(FakeAnthropic):
    """A deferred tool takes no room and no marker, and a reference must name a declared tool."""

    def _pieces(self, body):
        pieces, declared = super()._pieces(body), {tool["name"] for tool in body.get("tools") or ()}
        results = (piece.block.get("content") for piece in pieces if piece.kind == "tool_result")
        if {part["tool_name"] for each in results for part in parts_of(each) if "tool_name" in part} - declared:
            raise Rejected("Tool reference not found in available tools")
        if any(piece.marker and piece.block.get("defer_loading") for piece in pieces):
            raise Rejected("A deferred tool cannot have cache_control")
        return [piece for piece in pieces if not piece.block.get("defer_loading")]


class Agent(Loop):
    """Each restart reads the catalog afresh. The model thinks, so the fake refuses any change to what it was sent."""

    def __init__(self, config, format, sources, **options):
        self.sources = sources
        super().__init__(config, format, thinks=True, **options)
        if format == "anthropic":
            self.fake = DeferringAnthropic(clock=self.clock)

    def restart(self):
        catalog = None if self.sources is None else Catalog(**self.sources)
        self.conversation = Conversation("loop", self.config, clock=self.clock, catalog=catalog)

    @property
    def sent(self):
        return dumped(comparable(self.prepared.request[self.key]))

    @property
    def offered(self):
        return self.fake.requests[-1].tools

    def chat(self, text=None):
        """The names of what went in with the message."""
        if text:
            self.say(text)
        return [each.name for each in self.ask(self.reply(text="Done.")).injected]

    def use_own(self, tool, **arguments):
        """The loop knows nothing of stubble's tools."""
        return self.use(tool, arguments, "Unknown tool.")

    def use_found(self, tool, result, **arguments):
        """The loop keeps the ordinary call in its history."""
        wrapped = Call("call_tool", {"name": tool, "arguments": arguments})
        self.parallel([Call(tool, arguments) if self.format in LOADS_LATE else wrapped], [result])
        self.history[-3:] = self.conversation.ordinary_calls(self.history[-3:])
        if self.format == "gemini":
            self.history[-1]["parts"][0]["functionResponse"]["name"] = tool
