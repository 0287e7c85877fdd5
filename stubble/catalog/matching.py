"""Scoring entries against a query: by keywords, by meaning, or by a function of the user's."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from offload.words import spaced
from stubble.catalog.entries import SERVER_JOINT, Entry
from stubble.catalog.keywords import Keywords, searched_text
from stubble.errors import ConfigError, needs_extra

Score = Callable[[str, Sequence[Entry]], Sequence[float]]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
# With small sentence models, unrelated texts seldom have a cosine above this.
_CLOSE_COSINE = 0.3
_KEYWORD_BONUS = 0.1
# An entry that scores far below the best one is seldom about the same thing.
_SHARE_OF_BEST_SCORE = 0.5


class Matcher(Protocol):
    def scores(self, query: str, entries: Sequence[Entry], *, close: bool) -> Sequence[float]:
        """One score for each entry, above 0 if it matches. With `close`, a faint likeness is no match."""


class Embeddings:
    """The cosine between sentence embeddings. `model` is a name on the Hugging Face hub, or a folder.

    A small model makes little of product names and identifiers, so keywords add a little to the score.
    """

    def __init__(self, model: str | Path) -> None:
        with needs_extra("embeddings"):
            from fastembed import TextEmbedding
            from fastembed.common.model_description import ModelSource, PoolingType

        name, folder = str(model), str(model) if Path(model).is_dir() else None
        if name.lower() not in (known["model"].lower() for known in TextEmbedding.list_supported_models()):
            # The number of dimensions only describes the model: fastembed takes whatever it gives.
            TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=0)
        try:
            self._model = TextEmbedding(name, specific_model_path=folder)
        except Exception as error:
            raise ConfigError(f"The embedding model {name!r} cannot be loaded. {error}") from error
        self._vectors: dict[str, Any] = {}
        self._keywords = Keywords()

    def scores(self, query: str, entries: Sequence[Entry], *, close: bool) -> Sequence[float]:
        texts = [spaced(searched_text(entry)) for entry in entries]
        new = [text for text in dict.fromkeys(texts) if text not in self._vectors]
        self._vectors.update(zip(new, self._model.passage_embed(new, batch_size=16), strict=True))
        (asked,) = self._model.query_embed(query)
        keywords = self._keywords.scores(query, entries, close=close)
        weight = _KEYWORD_BONUS / (max(keywords) or 1)
        scores = [
            float(self._vectors[text] @ asked) + weight * bm25 for text, bm25 in zip(texts, keywords, strict=True)
        ]
        return [score if not close or score >= _CLOSE_COSINE else 0 for score in scores]


class Function:
    def __init__(self, score: Score) -> None:
        self._score = score

    def scores(self, query: str, entries: Sequence[Entry], *, close: bool) -> Sequence[float]:
        try:
            scores = [float(score) for score in self._score(query, entries)]
        except (TypeError, ValueError) as error:
            raise ConfigError(f"A matcher takes a query and the entries, and gives their scores. {error}") from error
        if len(scores) != len(entries):
            raise ConfigError(f"The matcher gave {len(scores)} scores for {len(entries)} entries.")
        return scores


def matcher_for(matcher: str | Score, model: str | Path) -> Matcher:
    if callable(matcher):
        return Function(matcher)
    if matcher not in ("keywords", "embeddings"):
        raise ConfigError(f'A matcher is "keywords", "embeddings" or a function, not {matcher!r:.80}.')
    return Keywords() if matcher == "keywords" else Embeddings(model)


def named_in(query: str, entries: Sequence[Entry]) -> list[Entry]:
    """The tools and skills whose whole name is in the query, in any case, with or without the name of its server."""
    folded = query.casefold()

    def holds(name: str) -> bool:
        return name in folded and bool(re.search(rf"(?<![a-z0-9_-]){re.escape(name)}(?![a-z0-9_-])", folded))

    names = {entry: entry.name.casefold() for entry in entries if entry.kind in ("tool", "skill")}
    return [entry for entry, name in names.items() if holds(name) or holds(_without_server(name))]


def is_name_only(name: str, query: str) -> bool:
    """Whether the name is the whole query, or cannot be taken for an ordinary word."""
    if query.strip().casefold() in (name.casefold(), _without_server(name).casefold()):
        return True
    if name.casefold() not in query.casefold():
        name = _without_server(name)
    return not spaced(name).isalpha()


def _without_server(name: str) -> str:
    return name.partition(SERVER_JOINT)[2] or name


class Match(NamedTuple):
    entry: Entry
    score: float


def choose(
    matches: Sequence[Match],
    *,
    is_present: Callable[[Entry], bool],
    tokens_of: Callable[[Entry], float],
    allowance: float,
    max_entries: int,
) -> list[Match]:
    """Of the best few `matches`, those that the prompt lacks and the allowance has room for.

    An entry that is already present keeps its place among the few. Otherwise each further message on one subject would
    bring in worse and worse matches.
    """
    chosen: dict[str, Match] = {}
    for match in matches[:max_entries]:
        if match.score < _SHARE_OF_BEST_SCORE * matches[0].score:
            continue
        if match.entry.text in chosen or is_present(match.entry):
            continue
        tokens = tokens_of(match.entry)
        if tokens <= allowance:
            chosen[match.entry.text] = match
            allowance -= tokens
    return list(chosen.values())
