"""Stubbing the large arguments of an old call."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import masking
from offload import Output, Stored
from stubble.prompt.history import Slot
from stubble.state.records import Replacement


@dataclass(frozen=True)
class LargeArguments:
    """Those of the call that `slot` answers."""

    slot: Slot
    only_replaced_text: bool = False

    def outputs(self) -> list[Output]:
        texts: list[str] = []

        def collect(text: str) -> str:
            texts.append(text)
            return ""

        self._stubbed(collect)
        return [Output(text, f"an argument of {masking.origin(self.slot.result)}") for text in texts]

    def replacement(self, key: str, stored: Mapping[str, Stored], cite: Callable[[Stored], str]) -> Replacement:
        """`stored` says where each output went, by its reference."""
        outputs = self.outputs()
        shown = json.dumps(self._stubbed(lambda text: cite(stored[Output(text).ref])), default=str)
        refs, origin = tuple(output.ref for output in outputs), outputs[0].origin
        return Replacement(key=key, of="arguments", shown=shown, refs=refs, origin=origin, file=stored[refs[0]].file)

    def _stubbed(self, cite: Callable[[str], str]) -> object:
        return masking.stub_arguments(self.slot.result.arguments, cite, only_replaced_text=self.only_replaced_text)
