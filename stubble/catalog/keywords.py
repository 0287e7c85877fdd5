"""Matching by keywords: BM25 ranks the entries, and a second test says whether a message is about the best of them."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import regex

from offload.words import foreign_stem, words_in
from stubble.catalog.entries import Entry
from stubble.catalog.everyday import EVERYDAY, REPLIES

_ACCENTS = regex.compile("[\u0300-\u036f]")
_LONE_LETTER = regex.compile(r"(?![\p{Han}\p{Hangul}])\X")
# A number, one character, or Hiragana alone, which mostly spells grammar.
_SAYS_LITTLE = regex.compile(r"\d+|.|\p{Hiragana}+")
# The catalog is taken to use a language if that language's stop words are this share of its words.
_SHARE_OF_STOP_WORDS = 0.08

# benchmarks/off_topic.py measures what these do. Choose them with its --tuning.
_CLOSE_LIKENESS = 0.046
_EVERYDAY_WEIGHT = 0.6
_LETTERS_OF_A_RARE_WORD = 5
_LENGTH_OF_AN_EVERYDAY_WORD = 3
_LENGTH_OF_A_REPLY = 8
_FEW_ENTRIES = 30


class Keywords:
    def __init__(self) -> None:
        # Tools and sections are searched apart, so each set of kinds has an index of its own.
        self._indexes: dict[frozenset[str], _Index] = {}

    def scores(self, query: str, entries: Sequence[Entry], *, close: bool) -> Sequence[float]:
        kinds = frozenset(entry.kind for entry in entries)
        if kinds not in self._indexes or self._indexes[kinds].entries != entries:
            self._indexes[kinds] = _Index(entries)
        index = self._indexes[kinds]
        return index.close_scores(query) if close else index.scores(query)


class _Index:
    def __init__(self, entries: Sequence[Entry]) -> None:
        import bm25s
        import Stemmer

        self.entries = entries
        self._english = Stemmer.Stemmer("english")
        self._stop_words = {*bm25s.stopwords.STOPWORDS_EN_PLUS, *REPLIES}
        texts = [words_in(searched_text(entry)) for entry in entries]
        foreign = _foreign_stop_words(Counter(word for text in texts for word in text if word not in self._stop_words))
        self._everyday = set(self._stems([*EVERYDAY.split(), *foreign]))
        stems = [self._stems(text) for text in texts]
        self._counts = [Counter(each) for each in stems]
        # What most entries say, such as a notice at the foot of each, does not make any of them longer.
        entries_with = Counter(stem for counts in self._counts for stem in counts)
        self._boilerplate = {stem for stem, times in entries_with.items() if times > max(5, len(entries) / 2)}
        self._bm25 = bm25s.BM25()
        if any(stems):
            self._bm25.index(stems, show_progress=False)

    def scores(self, query: str) -> list[float]:
        asked = sorted(set(self._stems(words_in(query))))
        if not asked or not any(self._counts):
            return [0] * len(self.entries)
        # To count more than an everyday word, a telling one is asked for twice.
        scores: list[float] = self._bm25.get_scores([*asked, *filter(self._is_telling, asked)]).tolist()
        return [score / 2 for score in scores]

    def close_scores(self, query: str) -> list[float]:
        """The scores of the entries that share the message's subject, if any does."""
        words, scores = words_in(query), self.scores(query)
        asked = set(self._stems(words))
        telling = set(filter(self._is_telling, asked))
        # Talk that is mostly everyday words, or that answers the assistant, is seldom about the odd word in it.
        length = len(telling) + _LENGTH_OF_AN_EVERYDAY_WORD * len(asked - telling)
        length += _LENGTH_OF_A_REPLY * len(REPLIES.intersection(words))
        if self._likeness(asked, length, self._counts[scores.index(max(scores))]) >= _CLOSE_LIKENESS:
            are_close = [not telling.isdisjoint(counts) for counts in self._counts]
        else:
            are_close = [self._has_heading_in(asked, entry) for entry in self.entries]
        return [score if is_close else 0 for score, is_close in zip(scores, are_close, strict=True)]

    def _likeness(self, asked: set[str], length: int, counts: Counter[str]) -> float:
        """Much like a cosine. A long message, a long entry and a large catalog each share more words by chance."""
        shared = sum(self._weight(stem) * math.sqrt(counts[stem]) for stem in sorted(asked))
        entry_length = len(counts.keys() - self._boilerplate)
        by_chance: float = (length + 1) ** 0.6 * (entry_length + 10) ** 0.45 * len(self.entries) ** 0.075
        return shared / by_chance

    def _has_heading_in(self, asked: set[str], entry: Entry) -> bool:
        """However long a message is, it seldom holds the whole of one of a few headings by chance."""
        if len(self.entries) > _FEW_ENTRIES:
            return False
        heading = self._stems(words_in(entry.titles[-1] if entry.titles else entry.name))
        return asked.issuperset(heading) and any(map(self._is_telling, heading))

    def _weight(self, stem: str) -> float:
        if not self._is_telling(stem):
            return _EVERYDAY_WEIGHT
        if not stem.isascii():  # In other scripts, two characters may be a rare word.
            return 1
        return min(1, len(stem) / _LETTERS_OF_A_RARE_WORD)

    def _is_telling(self, stem: str) -> bool:
        return stem not in self._everyday and not _SAYS_LITTLE.fullmatch(stem)

    def _stems(self, words: Sequence[str]) -> list[str]:
        return [self._stem(word) for word in words if word not in self._stop_words and not _LONE_LETTER.fullmatch(word)]

    def _stem(self, word: str) -> str:
        if (stem := foreign_stem(word)) is not None:
            return stem
        # People often leave accents out when they type.
        bare = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", word)))
        return str(self._english.stemWord(bare))


def searched_text(entry: Entry) -> str:
    if entry.titles:
        return f"{' '.join([Path(entry.titles[0]).stem, *entry.titles[1:]])}: {entry.text}"
    arguments = (entry.tool["input_schema"].get("properties") or ()) if entry.kind == "tool" else ()
    return " ".join([f"{entry.name}: {entry.text}", *arguments])


def _foreign_stop_words(counts: Counter[str]) -> list[str]:
    """Only those of the catalog's own languages, since "car" and "war" say nothing in French and German alone."""
    from bm25s import stopwords

    lists = [words for name, words in vars(stopwords).items() if name.startswith("STOPWORDS_")]
    enough = max(2, _SHARE_OF_STOP_WORDS * counts.total())
    return [word for words in lists if sum(counts[word] for word in set(words)) > enough for word in words if word]
