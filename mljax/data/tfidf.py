"""Text as TF-IDF of words, pairs of words and runs of characters.

Saved models hold terms and their IDF, so how text is cut into terms must never change.
"""

import unicodedata
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, TypedDict

import numpy as np
from scipy.sparse import csr_array, hstack

FEWEST_ROWS = 2  # That a term must be in.
MOST_TERMS = 50_000  # Of each kind.

# Chinese and Japanese have no spaces, so each character is a word. So is an emoji or a "?".
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_VOWEL_SIGNS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0eff"  # Which \w leaves out.
_WORD = rf"(?:[^\W{_UNSPACED}]|[{_VOWEL_SIGNS}])+|\S"
KINDS: dict[str, dict[str, Any]] = {
    "words": {"analyzer": "word", "ngram_range": (1, 2), "token_pattern": _WORD},
    "characters": {"analyzer": "char_wb", "ngram_range": (3, 5)},
}


class Terms(TypedDict):
    terms: list[str]
    idf: list[float]


Vocabulary = dict[str, Terms]
"""Plain JSON data, with an entry for each of `KINDS`."""


def _folded(document: str) -> str:
    return unicodedata.normalize("NFKC", document).casefold()


class _Counter:
    """Counts the terms of one kind: those given, or else all there are, in sorted order."""

    def __init__(self, kind: str, terms: list[str] | None = None) -> None:
        from sklearn.feature_extraction.text import CountVectorizer

        make = partial(CountVectorizer, lowercase=False, dtype=np.int32)
        self.terms, self.vectorizer = terms, make(vocabulary=terms, **KINDS[kind])
        # No run of characters crosses a space, so each distinct word is cut up only once.
        self.words = make(analyzer=str.split) if kind == "characters" else None

    def __call__(self, documents: Sequence[str]) -> Any:
        """Documents × terms."""
        documents = list(map(_folded, documents))
        if self.terms == [] or not any(map(str.strip, documents)):
            return csr_array((len(documents), len(self.terms or ())), dtype=np.int32)
        count = self.vectorizer.fit_transform if self.terms is None else self.vectorizer.transform
        if self.words is None:
            return csr_array(count(documents))
        words = self.words.fit_transform(documents)
        return csr_array(words @ count(self.words.get_feature_names_out()))


def _weighted(counts: Any, idf: Any) -> Any:
    """(1 + log count) × IDF, with each row at unit length."""
    x = counts.astype(float)
    x.sort_indices()
    x.data = (1 + np.log(x.data)) * np.asarray(idf)[x.indices]
    x.data /= np.repeat(np.sqrt(x.power(2).sum(1)), np.diff(x.indptr))
    return x


class Transform:
    """Gives the TF-IDF of new documents. Terms outside the vocabulary are ignored."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.parts = [
            (_Counter(kind, vocabulary[kind]["terms"]), np.array(vocabulary[kind]["idf"]))
            for kind in KINDS
        ]

    def __call__(self, documents: Sequence[str]) -> Any:
        return hstack([_weighted(count(documents), idf) for count, idf in self.parts], format="csr")


class Corpus:
    """Documents, counted once for all the vocabularies that their splits need."""

    def __init__(self, documents: Sequence[str]) -> None:
        self.documents = np.array(documents, object)

    def __getstate__(self) -> dict[str, Any]:
        return {"documents": self.documents}  # The counts are many times their size.

    @cached_property
    def _counts(self) -> dict[str, tuple[Any, np.ndarray]]:
        found = {}
        for kind in KINDS:
            counts = (counter := _Counter(kind))(list(self.documents))
            terms = (
                counter.vectorizer.get_feature_names_out() if counts.nnz else np.array([], object)
            )
            repeated = np.flatnonzero(_rows_with_each(counts) >= FEWEST_ROWS)
            found[kind] = counts[:, repeated], terms[repeated]
        return found

    def fit(self, train: np.ndarray | None = None) -> tuple[Vocabulary, Any]:
        """The vocabulary of the rows in the mask `train`, and the TF-IDF of all rows in it."""
        vocabulary, blocks = {}, []
        for kind, (counts, terms) in self._counts.items():
            training = counts if train is None else counts[np.flatnonzero(train)]
            rows = _rows_with_each(training)
            commonest = np.sort(np.argsort(-rows, kind="stable")[:MOST_TERMS])
            chosen = commonest[rows[commonest] >= FEWEST_ROWS]
            idf = 1 + np.log((1 + training.shape[0]) / (1 + rows[chosen]))
            vocabulary[kind] = Terms(terms=terms[chosen].tolist(), idf=idf.tolist())
            blocks.append(_weighted(counts[:, chosen], idf))
        return vocabulary, hstack(blocks, format="csr")


def _rows_with_each(counts: Any) -> np.ndarray:
    return np.bincount(counts.indices, minlength=counts.shape[1])
