"""Choosing what goes in with one message of a person's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from stubble.catalog import wording
from stubble.catalog.catalog import Catalog
from stubble.catalog.entries import Entry, Kind
from stubble.catalog.matching import choose, is_name_only, named_in
from stubble.catalog.request import CatalogRequest
from stubble.prompt.prompt import Prompt

# Neither the sections that match one message nor the list of skills may take much of a small budget.
_SHARE_OF_BUDGET = 0.1


@dataclass
class Choice:
    """`prompt_of` is slow, so it is called only if there is something to choose from."""

    catalog: Catalog
    message: str
    work: CatalogRequest
    prompt_of: Callable[[CatalogRequest], Prompt]

    def entries(self) -> dict[Entry, str]:
        """Each with the reason. None of them is in the prompt yet."""
        if self._has_too_many_skills:
            skills = self._pinned_and_matching(["skill"]) | self._named_skills()
        else:
            skills = {skill: "listed by name and description" for skill in self._skills if not self._is_present(skill)}
        return skills | self._pinned_and_matching(["document", "memory"])

    def notes(self) -> list[str]:
        """What tells the model that there is more to be found."""
        notes = []
        if self._has_too_many_skills and wording.MORE_SKILLS not in self._shown:
            notes.append(wording.more_skills(self._skills))
        servers = wording.servers(self.catalog.tools) if wording.SEARCH_TOOLS in self.work.own_tools else ""
        if servers and wording.SERVERS not in self._shown:
            notes.append(servers)
        return notes

    def _pinned_and_matching(self, kinds: Sequence[Kind]) -> dict[Entry, str]:
        catalog = self.catalog
        pinned = [entry for entry in catalog.entries(kinds) if catalog.is_pinned(entry)]
        chosen = {entry: "pinned" for entry in pinned if not self._is_present(entry)}
        matches = [match for match in catalog.matches(self.message, kinds, close=True) if match.entry not in pinned]
        if not matches:
            return chosen
        best = choose(
            matches,
            is_present=self._is_present,
            tokens_of=lambda entry: tokens_in(self._prompt, wording.entry_text(entry)),
            allowance=self._within_budget(catalog.allowance),
            max_entries=catalog.max_entries,
        )
        return chosen | {match.entry: f"matched the message with a score of {match.score:.2f}" for match in best}

    def _named_skills(self) -> dict[Entry, str]:
        named = [skill for skill in named_in(self.message, self._skills) if is_name_only(skill.name, self.message)]
        missing = [skill for skill in named if not self._is_present(skill)]
        return dict.fromkeys(missing[: self.catalog.max_entries], "the message names it")

    def _is_present(self, entry: Entry) -> bool:
        if entry.kind == "skill":  # Its description is of no use without its name.
            return wording.entry_text(entry) in self._shown
        return entry.text in self._shown or wording.harmless(entry.text) in self._shown

    def _within_budget(self, tokens: int) -> float:
        return min(tokens, _SHARE_OF_BUDGET * self._prompt.room.limits.budget)

    @cached_property
    def _skills(self) -> list[Entry]:
        return self.catalog.entries(["skill"]) if wording.LOAD_SKILL in self.work.own_tools else []

    @cached_property
    def _has_too_many_skills(self) -> bool:
        if all(map(self._is_present, self._skills)):
            return False
        whole_list = "\n".join(map(wording.entry_text, self._skills))
        return tokens_in(self._prompt, whole_list) > self._within_budget(self.catalog.search_skills_over)

    @cached_property
    def _prompt(self) -> Prompt:
        return self.prompt_of(self.work)

    @cached_property
    def _shown(self) -> str:
        """All the text that the model can see."""
        prompt = self._prompt
        blocks = (block for message in prompt.messages[prompt.view.start :] for block in message.parsed.neutral.blocks)
        held = [record.text for record in self.work.records] if prompt.envelope.continues else []
        return "\n".join([*(block.text for block in (*prompt.envelope.system, *blocks)), *held])


def tokens_in(prompt: Prompt, text: str) -> int:
    return round(prompt.room.scale * prompt.history.meter.count(text))
