"""The chat model's choice among options, by their probabilities."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kedi_lang.adapters.local.classifier.findings import MANY_OPTIONS, Findings, draw, truth_of
from kedi_lang.adapters.local.classifier.wording import NEGATION, affirmed
from kedi_lang.adapters.local.grammar import keywords
from kedi_lang.adapters.local.model import Turn
from kedi_lang.adapters.local.prompting import Blank
from kedi_lang.adapters.local.scoring import chances_of
from kedi_lang.adapters.local.writer import Writer
from kedi_lang.model.question import Question

_NEGLIGIBLE = 0.02
_SHORTLIST = 5
# Keeps a sure reader from overruling the chat model, which has seen what the reader has not.
_BENEFIT_OF_THE_DOUBT = 0.01
# The chat model is far surer than it is right, and at full weight would drown a reader.
_WEIGHT_BESIDE_A_READER = 0.5
_STRENGTH_OF_CORRECTION = 0.7
_FEWEST_WORDS_OF_A_TEXT = 4
_NO_TEXT = "N/A"
_TINY = 1e-9
_REMEMBERED_QUESTIONS = 100


class Chooser:
    def __init__(self, writer: Writer, findings: Findings, *, is_negated: bool = False) -> None:
        self.writer, self.findings, self._is_negated = writer, findings, is_negated
        self._leanings: dict[str, dict[str, float]] = {}

    def learn_leanings(self, empty: Sequence[Turn], blanks: Sequence[Blank]) -> None:
        """What the model answers when there is no text is its bias, which `choose` then divides out."""
        model = self.writer.model
        for blank in blanks:
            is_truth = truth_of(dict.fromkeys(blank.words, ""))
            if 1 < len(blank.words) <= MANY_OPTIONS and not is_truth and not self.findings.settles(blank.name):
                key = tuple(empty), blank.lead, tuple(blank.words)
                if (leanings := model.leanings.get(key)) is None:
                    if len(model.leanings) > _REMEMBERED_QUESTIONS:
                        model.leanings.clear()
                    leanings = self._chances(self.writer.aside(), model.encode(empty), blank, blank.words, 0)
                self._leanings[blank.name] = model.leanings[key] = leanings

    def choose(self, prompt: list[int], blank: Blank) -> tuple[str, float]:
        """One of the blank's words, and its probability."""
        hints = self.findings.hints.get((blank.name,))
        hinted = {word: hints[json.dumps(json.loads(value))] if hints else 1 for word, value in blank.words.items()}
        words = list(hinted)
        if hints and len(words) > MANY_OPTIONS:
            words = sorted(words, key=hinted.__getitem__, reverse=True)[:_SHORTLIST]
        chances = self._chances(self.writer, prompt, blank, words, _NEGLIGIBLE)
        if self._is_negated:
            chances = dict(zip(chances, reversed(chances.values()), strict=True))
        leanings = self._leanings.get(blank.name, {})
        weight = _WEIGHT_BESIDE_A_READER if hints else 1
        weights = {
            word: (chance / leanings.get(word, 1) ** _STRENGTH_OF_CORRECTION) ** weight
            * (hinted[word] + _BENEFIT_OF_THE_DOUBT)
            for word, chance in chances.items()
        }
        chosen = draw(weights, self.writer.settings)
        self.writer.count(f" {chosen}\n")
        return chosen, weights[chosen] / sum(weights.values())

    @staticmethod
    def _chances(
        writer: Writer, prompt: list[int], blank: Blank, words: Iterable[str], negligible: float
    ) -> dict[str, float]:
        chances = dict.fromkeys(words, _TINY)
        # A word that begins another is told from it by what follows, and models like a full stop there.
        lines = [
            (word, f"{blank.lead} {word}{stop}\n")
            for word in chances
            for stop in ("", ".")[: 1 + any(other.startswith(word) for other in chances if other != word)]
        ]
        endings = [writer.model.line_tokens(line) for _, line in lines]
        found = chances_of(endings, lambda begun, tokens: writer.weigh(prompt + begun, tokens), negligible=negligible)
        for (word, _), chance in zip(lines, found, strict=True):
            chances[word] += chance
        return chances


def emptied(question: Question) -> Question | None:
    """The question without its row's text. `None` if it has none, or if something else may rightly sway the answer."""
    if question.instructions or question.history or question.examples or question.follow_up:
        return None
    texts = {
        position
        for position in question.substituted
        if len(str(question.parts[position]).split(maxsplit=_FEWEST_WORDS_OF_A_TEXT)) >= _FEWEST_WORDS_OF_A_TEXT
    }
    parts = tuple(_NO_TEXT if position in texts else part for position, part in enumerate(question.parts))
    return replace(question, parts=parts) if texts else None


def affirmative(question: Question) -> tuple[Question, bool]:
    """A small model overlooks a "not". So a yes-or-no question is asked without it, and its answer is turned round."""
    fields = list(question.output.json_schema["properties"].values()) if question.output else []
    if len(fields) != 1 or keywords(fields[0]).get("type") != "boolean" or question.examples or question.follow_up:
        return question, False
    authored = {
        position: part
        for position, part in enumerate(question.parts)
        if isinstance(part, str) and position not in question.substituted
    }
    outline = "".join(authored.get(position, "_") for position in range(len(question.parts)))
    sentence = re.split(r"[.!?]\s+|\n", outline.rstrip("_.?!: \n"))[-1]
    if not affirmed(sentence)[1] or keywords(fields[0]).keys() & {"description", "enum", "const"}:
        return question, False
    for position, part in reversed(authored.items()):
        if found := list(NEGATION.finditer(part)):
            plain = f"{part[: found[-1].start()]}{found[-1][1]}{part[found[-1].end() :]}"
            return replace(question, parts=(*question.parts[:position], plain, *question.parts[position + 1 :])), True
    return question, False
