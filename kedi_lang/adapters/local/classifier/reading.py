"""Judges options against a text with two small networks: one finds what is alike, the other what follows from it."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kedi_lang.adapters.local.classifier.wording import LABEL, Wording, spoken
from kedi_lang.adapters.local.encoder import DEFAULT_ENCODER, load_encoder, token_states, vectors_of
from kedi_lang.adapters.local.transformer import Floats, Transformer
from kedi_lang.adapters.local.work import Waiter
from kedi_lang.model.call_errors import SharedCallError

MATCHER = "sentence-transformers/all-mpnet-base-v2"
JUDGE = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"

Array = NDArray[np.float64]

# Fitted together, so that the weighted sum is a log-probability.
WEIGHT_OF_ENTAILMENT, _WEIGHT_OF_LIKENESS = 0.3, 12.0
_MOST_JUDGED = 5
# An option for "none of these" wins when no other is entailed more than this.
_ENTAILMENT_OF_NOTHING = -4.0
_CATCH_ALLS = ("other", "others", "none", "none of these", "none of the above", "unknown")
_REMEMBERED_OPTION_SETS = 16
_CLEARLY_ENTAILED = 2
_WITHOUT_READERS = "To do without the classifier, put :chat after the name of the embedded model."


class Reading(NamedTuple):
    scores: Array
    """Log-probabilities, but for a constant."""
    is_entailed: bool
    """The text itself bears out an option."""


def softmax(scores: Array) -> Array:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    chances: Array = odds / odds.sum(axis=-1, keepdims=True)
    return chances


def phrases_of(options: Mapping[Any, str]) -> tuple[str, ...]:
    """Each option in words. A code such as `B` or `3` says nothing, so its description stands for it."""
    names = ["none" if label is None else spoken(str(label)) for label in options]
    return tuple(
        name if not meaning else f"{name} ({meaning.rstrip('.')})" if is_word(name) else meaning.rstrip(".")
        for name, meaning in zip(names, options.values(), strict=True)
    )


def is_word(name: str) -> bool:
    return sum(character.isalpha() for character in name) > 1


class Reader:
    """Each network is fetched and loaded when it is first needed."""

    def __init__(self, waiter: Waiter) -> None:
        self.waiter = waiter

    @cached_property
    def matcher(self) -> Transformer:
        return self._load(MATCHER)

    @cached_property
    def judge(self) -> Transformer:
        return self._load(JUDGE)

    def vectors(self, texts: Sequence[str]) -> Floats:
        """Unit rows from two encoders side by side, which learn more from few examples than either alone."""
        networks = self.matcher, self._load(DEFAULT_ENCODER)
        return _unit(np.hstack([vectors_of(texts, network, self.waiter) for network in networks]))

    def choose(self, wording: Wording, phrases: tuple[str, ...]) -> Reading:
        nearness = self.nearness(wording, phrases)
        entailment = self.entailment(wording, phrases, np.argsort(-nearness, kind="stable")[:_MOST_JUDGED].tolist())
        return Reading(WEIGHT_OF_ENTAILMENT * entailment + nearness, entailment.max() > _CLEARLY_ENTAILED)

    def nearness(self, wording: Wording, phrases: tuple[str, ...]) -> Array:
        """The matcher's part of each option's score."""
        likeness = self.likeness(wording.text, phrases) * (-1 if wording.is_negated else 1)
        likeness[[phrase in _CATCH_ALLS for phrase in phrases]] = likeness.max()
        return _WEIGHT_OF_LIKENESS * likeness

    def truth(self, wording: Wording) -> float:
        """The log-odds of what the author asked."""
        (entailment,) = self._entailments(wording.text, [wording.statement])
        return WEIGHT_OF_ENTAILMENT * entailment * (-1 if wording.is_negated else 1)

    def entailment(self, wording: Wording, phrases: Sequence[str], shortlist: Sequence[int]) -> Array:
        """Log-odds for each phrase. Those off the shortlist get its lowest."""
        catch_alls = [place for place, phrase in enumerate(phrases) if phrase in _CATCH_ALLS]
        judged = [place for place in shortlist if place not in catch_alls]
        found = self._entailments(wording.text, [wording.statement.replace(LABEL, phrases[one]) for one in judged])
        entailment = np.full(len(phrases), min(found, default=0.0))
        entailment[judged], entailment[catch_alls] = found, _ENTAILMENT_OF_NOTHING
        return entailment

    def likeness(self, text: str, phrases: tuple[str, ...]) -> Array:
        """The mean of two cosines: of the wholes, and of each word of a phrase with the text's nearest."""
        if (options := _option_states.get(phrases)) is None:
            options = _option_states[phrases] = [(_unit(one.mean(axis=0)), one[1:-1]) for one in self._states(phrases)]
            if len(_option_states) > _REMEMBERED_OPTION_SETS:
                _option_states.popitem(last=False)
        (states,) = self._states([text])
        whole, words = _unit(states.mean(axis=0)), _unit(states[1:-1] if len(states) > 2 else states)
        by_word = [
            (tokens @ words.T).max(axis=1).sum() / (np.linalg.norm(tokens, axis=1).sum() or 1) for _, tokens in options
        ]
        return np.array(
            [(vector @ whole + near) / 2 for (vector, _), near in zip(options, by_word, strict=True)], float
        )

    def fits(self, text: str) -> bool:
        vocabulary = self.judge.vocabulary
        return len(vocabulary.pieces(text)) < vocabulary.most_tokens * 0.9

    def _states(self, texts: Sequence[str]) -> list[Floats]:
        vocabulary = self.matcher.vocabulary
        inputs = (vocabulary.framed(vocabulary.pieces(text)) for text in texts)
        found = dict(token_states(inputs, self.matcher, self.waiter))
        return [found[place] for place in range(len(texts))]

    def _entailments(self, text: str, statements: Sequence[str]) -> list[float]:
        vocabulary = self.judge.vocabulary
        premise = vocabulary.pieces(text)
        inputs = [vocabulary.framed(premise, vocabulary.pieces(statement)) for statement in statements]
        found = dict(token_states(inputs, self.judge, self.waiter))
        logits = [self.judge.classify(found[place][:1])[0] for place in range(len(inputs))]
        return [float(entailed - not_entailed) for entailed, not_entailed in logits]

    def _load(self, name: str) -> Transformer:
        try:
            with self.waiter.untimed():
                return load_encoder(name, self.waiter)
        except SharedCallError as error:
            raise SharedCallError(error.message, hint=f"{error.hint} {_WITHOUT_READERS}") from None


_option_states: OrderedDict[tuple[str, ...], list[tuple[Floats, Floats]]] = OrderedDict()


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return unit
