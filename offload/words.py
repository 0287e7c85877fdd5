"""Splitting text and queries so that a search, SQLite's or another, finds names and words in any script."""

import re
import unicodedata
from functools import cache, lru_cache
from itertools import pairwise

import regex

# Marks belong to their word, or a word in Hindi would fall apart at each vowel.
TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* M* Co'"

# These scripts put no space between words, or join particles to them. So each character stands as a word.
_UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar")
_UNSPACED_CHARACTERS = "".join(rf"\p{{{script}}}" for script in _UNSPACED_SCRIPTS) + "ー"
_UNSPACED = regex.compile(f"([{_UNSPACED_CHARACTERS}])")
_RUN = regex.compile(f"([{_UNSPACED_CHARACTERS}]+)|([^{_UNSPACED_CHARACTERS}]+)")
# A word's script says how to stem it. Latin letters serve too many languages for that, and are taken for English.
_LANGUAGES = {"ARABIC": "arabic", "CYRILLIC": "russian", "DEVANAGARI": "hindi", "GREEK": "greek", "TAMIL": "tamil"}
_WORD_TO_STEM = regex.compile("|".join(rf"\p{{{script}}}[\p{{{script}}}\p{{M}}]*" for script in _LANGUAGES))
_CHARACTER = regex.compile(r"\X")  # With its marks.
_TOKEN = regex.compile(r"[\p{L}\p{N}\p{M}\p{Co}]+")
_CAMEL_CASE = re.compile(r"\b[^\W_]{0,60}?[a-z][A-Z][^\W_]{0,60}")
_CAMEL_CASE_JOINT = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_HAS_CAMEL_CASE = re.compile("[a-z][A-Z]")
_MOST_TERMS = 64
_WORDS_IN_A_QUOTE = 4


def indexed(text: str) -> str:
    """ "GitHub" must be found as "github", and "getWeather" as "weather", so such a name is followed by its parts."""
    if not text.isascii():
        text = _UNSPACED.sub(r" \1 ", unicodedata.normalize("NFKC", text))
        # SQLite stems only English.
        text = _WORD_TO_STEM.sub(lambda word: foreign_stem(word[0].casefold()) or word[0], text)
    if _HAS_CAMEL_CASE.search(text):
        text = _CAMEL_CASE.sub(lambda name: f"{name[0]} {_CAMEL_CASE_JOINT.sub(' ', name[0])}", text.replace("_", " "))
    return text


@lru_cache(maxsize=32_768)
def foreign_stem(word: str) -> str | None:
    """None for a word whose script does not tell its language."""
    script = unicodedata.name(word[0], "").partition(" ")[0]
    if script not in _LANGUAGES:
        return None
    from Stemmer import Stemmer

    return str(Stemmer(_LANGUAGES[script]).stemWord(word))  # A stemmer cannot be shared between threads.


def words_in(text: str) -> list[str]:
    """For a search that knows no phrases. Where there are no spaces, each pair of characters counts as a word too."""
    words: list[str] = []
    for token in _TOKEN.findall(unicodedata.normalize("NFKC", text)):
        for unspaced, word in _RUN.findall(token):
            if unspaced:
                characters = _CHARACTER.findall(unspaced)
                words += [*characters, *map("".join, pairwise(characters))]
            else:
                words += dict.fromkeys([word, *spaced(word).split()])
    return [word.casefold() for word in words]


def spaced(text: str) -> str:
    """With each name, such as getWeather or get_weather, written as its parts."""
    return _CAMEL_CASE_JOINT.sub(" ", text).replace("_", " ")


def quoted_phrase(query: str) -> str:
    """The query as one phrase, if it is a name or long enough to be a quote."""
    tokens = _tokens(query)
    if query.rstrip().endswith(("?", "\uff1f")):  # It is the answer that is wanted, and not where this was asked.
        return ""
    if tokens and (len(query.split()) == 1 or len(tokens) >= _WORDS_IN_A_QUOTE):
        return f'"{" ".join(tokens)}"'
    return ""


def terms_of(query: str) -> list[str]:
    """The phrases to look for: the whole query, each name or path in it, and each of their words."""
    phrases = [_tokens(query)]
    words: list[str] = []
    for name in query.split():
        tokens = _tokens(name)
        if _UNSPACED.search(name):  # Most words of these scripts have two characters or more.
            phrases += [tokens[index : index + 2] for index in range(len(tokens) - 1)]
            words += [token for token in tokens if len(tokens) == 1 or not _UNSPACED.match(token)]
            continue
        words += tokens
        if len(tokens) > 1 and not re.search("['\u2019]", name):  # "Ada's" is no name of two parts.
            phrases.append(tokens)
    telling = [word for word in words if word not in _stop_words()]
    terms = [*map(" ".join, phrases), *(telling or words)]
    return [f'"{term}"' for term in dict.fromkeys(terms) if term][:_MOST_TERMS]


def _tokens(text: str) -> list[str]:
    tokens: list[str] = _TOKEN.findall(indexed(text).lower())
    return tokens


@cache
def _stop_words() -> frozenset[str]:
    from bm25s.stopwords import STOPWORDS_EN_PLUS  # It loads NumPy, which only a search should wait for.

    return frozenset(STOPWORDS_EN_PLUS)
