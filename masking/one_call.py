"""Masking for a program that has a list of results, and no `Conversation`."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from masking.kept import parts_of
from masking.kinds import classify
from masking.planning import plan_batch, plan_forced_batch
from masking.policy import Item, Policy, Prompt
from masking.result import Result
from masking.stubs import fragments, is_never_masked, origin, stub, title
from offload.output import Output
from offload.references import cite, is_stub_or_note
from offload.tokens import estimate_tokens


def mask(
    results: Sequence[Result], *, budget: int, save: Callable[[list[Output]], object], policy: Policy | None = None
) -> list[Result]:
    """The same results, oldest first, with stubs for old ones if that is worth it. `budget` is for results alone.

    `save` is given the originals before any is replaced, and `Store.put_pack` will do. Pass on the returned list the
    next time: its stubs never change, so the provider's cache holds between batches.
    """
    if not budget > 0:
        raise ValueError(f"budget must be a number of tokens above 0, not {budget!r}.")
    policy = policy or Policy()
    items, stubs, tokens = [], [], 0.0
    for index, result in enumerate(results):
        stubs.append(_stub_of(result))
        size = estimate_tokens(result.text)
        item = Item(classify(result.tool, result.arguments), index, tokens, path=result.path, content=result.text)
        item.tool = result.tool
        item.call = f"{result.tool} {json.dumps(result.arguments, default=repr)}"
        item.saving = max(0, size - estimate_tokens(stubs[-1]))
        items.append(item)
        tokens += size

    prompt = Prompt(items, tokens, budget)
    if tokens > budget:  # Freeing half of the budget puts off the next batch, and its rewrite of the cache.
        batch = plan_forced_batch(prompt, policy, target=budget / 2, enough=budget)
    else:
        batch = plan_batch(prompt, policy)
    if batch is None:
        return list(results)

    chosen = sorted(batch.results)
    save([Output(results[index].text, origin(results[index])) for index in chosen])
    masked = list(results)
    for index in chosen:
        masked[index] = replace(results[index], text=stubs[index])
    return masked


def _stub_of(result: Result) -> str:
    """A result that must stay is its own stub, and so saves nothing."""
    parts = parts_of(result)
    if is_stub_or_note(result.text) or is_never_masked(result, parts):
        return result.text
    kind = classify(result.tool, result.arguments)
    return stub(title(result, kind), cite(Output(result.text).ref), fragments(parts.output, kind)) + parts.kept_text()
