"""Scoring entries against a query: by keywords, by meaning, or by a function of the user's."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from stubble.catalog.entries import Entry
from stubble.errors import ConfigError, needs_extra

Score = Callable[[str, Sequence[Entry]], Sequence[float]]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
# With small sentence models, unrelated texts seldom have a cosine above this.
_CLOSE_COSINE = 0.3
_KEYWORD_BONUS = 0.1
_CAMEL_CASE_JOINT = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Chinese and Japanese have no spaces, so each pair of neighbouring characters stands for a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W_{_UNSPACED}]{{2,}})")
# People say these to an assistant whatever the subject.
_COURTESIES = ("please", "thanks", "thank", "ok", "okay", "yes", "hi", "hello", "go", "ahead", "continue")
# These help to rank entries, but sharing them does not show that a message and an entry have one subject.
_EVERYDAY_WORDS = (
    "also another ask best come could even every find first get give good help keep know last let like look make many "
    "may might much must need new next one put say see set show still take tell thing think time try two us use want "
    "way well work would"
)
# A long message and a long section share some words by chance: about one for this many pairs of their words.
_PAIRS_PER_CHANCE_WORD = 600
# An entry that scores far below the best one is seldom about the same thing.
_SHARE_OF_BEST_SCORE = 0.5


class Matcher(Protocol):
    def scores(self, query: str, entries: Sequence[Entry], *, close: bool) -> Sequence[float]:
        """One score for each entry, above 0 if it matches. With `close`, a faint likeness is no match."""


class Keywords:
    """BM25 over English word stems."""

    def __init__(self) -> None:
        import bm25s
        import Stemmer

        self._new_index = bm25s.BM25
        self._stemmer = Stemmer.Stemmer("english")
        self._stop_words = {*bm25s.stopwords.STOPWORDS_EN_PLUS, *_COURTESIES}
        self._everyday = set(self._stems(_EVERYDAY_WORDS))
        # Tools and sections are searched apart, so each set of kinds has an index of its own.
        self._indexes: dict[frozenset[str], tuple[Sequence[Entry], list[list[str]], Any]] = {}

    def scores(self, query: str, entries: Sequence[Entry], *, close: bool) -> Sequence[float]:
        asked, (stems, index) = set(self._stems(query)), self._index(entries)
        if not asked or not any(stems):
            return [0] * len(entries)
        scores = index.get_scores(sorted(asked)).tolist()
        return [
            score if score and (not close or self._is_close(asked - self._everyday, entry, set(own))) else 0
            for score, entry, own in zip(scores, entries, stems, strict=True)
        ]

    def _is_close(self, asked: set[str], entry: Entry, stems: set[str]) -> bool:
        """One shared word is chance, unless it is in the entry's own heading or is a good part of a short message."""
        shared, needed = asked & stems, 2 + min(3, len(asked) * len(stems) // _PAIRS_PER_CHANCE_WORD)
        heading = self._stems(entry.titles[-1] if entry.titles else entry.name)
        return len(shared) >= (1 if len(asked) <= 3 else needed) or not shared.isdisjoint(heading)

    def _index(self, entries: Sequence[Entry]) -> tuple[list[list[str]], Any]:
        kinds = frozenset(entry.kind for entry in entries)
        if kinds not in self._indexes or self._indexes[kinds][0] != entries:
            stems, index = [self._stems(_searched_text(entry)) for entry in entries], self._new_index()
            if any(stems):
                index.index(stems, show_progress=False)
            self._indexes[kinds] = entries, stems, index
        return self._indexes[kinds][1:]

    def _stems(self, text: str) -> list[str]:
        # "GitHub" must be found as "github", and "getWeather" as "weather".
        joined = " ".join(word for word in text.split() if _CAMEL_CASE_JOINT.search(word))
        words = (pair or word for pair, word in _WORD.findall(f"{_spaced(text)} {joined}".casefold()))
        stems: list[str] = self._stemmer.stemWords([word for word in words if word not in self._stop_words])
        return stems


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
        texts = [_spaced(_searched_text(entry)) for entry in entries]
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


def _searched_text(entry: Entry) -> str:
    if entry.titles:
        return f"{' '.join([Path(entry.titles[0]).stem, *entry.titles[1:]])}: {entry.text}"
    arguments = (entry.tool["input_schema"].get("properties") or ()) if entry.kind == "tool" else ()
    return " ".join([f"{entry.name}: {entry.text}", *arguments])


def _spaced(text: str) -> str:
    return _CAMEL_CASE_JOINT.sub(" ", text).replace("_", " ")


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
