"""Restates what the author asks as a statement about the row's text, which an entailment model can judge."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kedi_lang.model.question import CallKind, Hole, Question

LABEL = "\ue000"
"""Where a statement takes the option."""
_TEXT, _OTHER_HOLE = "\ue001", "\ue002"
_MARKS = re.compile("[\ue000-\ue002]")
_QUOTED_TEXT = rf"[\"'`\u201c]*{_TEXT}[\"'`\u201d]*"
_TAG = re.compile(rf"(?:\w+:\s*)?{_QUOTED_TEXT}\W*")
_HEADING = re.compile(r"((?:\w+ ){0,2}\w+:\s*)[\"']?$")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
# After "Review: <text>", or between "<text>" and "The food", a sentence ends without a full stop.
_TEXT_STANDS_APART = re.compile(rf"(:\s*{_QUOTED_TEXT})[ ,;]+(?![a-z])|({_QUOTED_TEXT}) +(?=[A-Z])")
_KINDS_OF_TEXT = "message|text|review|ticket|email|request|question|comment|report|headline|post|note"
_CALLED_A_TEXT = re.compile(rf"\b(?:{_KINDS_OF_TEXT}|about)\b", re.IGNORECASE)
_NAMED_TEXT = re.compile(
    rf"\b((?:the|this) \w+|{_KINDS_OF_TEXT}),? +{_QUOTED_TEXT}",
    re.IGNORECASE,
)
# Without one of these, a sentence that holds the text only says where it comes from.
_STEERS = re.compile(
    r"\?|\b(?:what|which|how|if|unless|not|only|ignore|focus|consider|regarding|think|look|judge|rate|classify|"
    r"determine|identify|give|name|label|choose|pick|find|detect|decide|say|tell)\b",
    re.IGNORECASE,
)
_CLASSIFY_AS = re.compile(
    rf"^(?:classify|label|categori[sz]e|tag|rate) (.+) (?:as|with|into) (?={LABEL})", re.IGNORECASE
)
_SAYS_NOTHING = re.compile(
    rf"(?!{_QUOTED_TEXT} is )"
    r"(?:\W|\b(?:the|your|my|it|is|answer|result|output|value|choice|label|reply|response|holds|yes|or|no|[a-z])\b)*",
    re.IGNORECASE,
)
_ASKS_FOR = re.compile(
    r"(?:what(?:'s| is| was)|classify|determine|identify|give|name|label|choose|pick|find|detect) (the .*)",
    re.IGNORECASE,
)
_AUXILIARY = "is|are|was|were|does|do|did|has|have|can|will|should"
_YES_OR_NO = re.compile(rf"({_AUXILIARY}) ((?:this|the) \w+|this|it) (.+)", re.IGNORECASE)
_CLAIM = re.compile(rf"{_QUOTED_TEXT} (?:{_AUXILIARY})(?:n['\u2019]t)?\b")
_AROUND_A_TRUTH = re.compile(
    rf"^(?:it is {LABEL} that|that|whether|is it true that) |(?:\W| is )*{LABEL}$", re.IGNORECASE
)
NEGATION = re.compile(rf"\b({_AUXILIARY})(?: not|n['\u2019]t)\b", re.IGNORECASE)
# With one of these, a sentence without its "not" need not say the opposite.
_NESTING = re.compile(
    r"\b(?:and|or|nor|but|that|who|which|if|when|because|all|some|any|every|only|not|no|never)\b|n't", re.IGNORECASE
)
_NEGATED_LABEL = re.compile(rf"(?:\bnot|n['\u2019]t|\bnever|\bnothing)(?: \w+){{0,3}} {LABEL}", re.IGNORECASE)
# What a text does not say about itself, however well it is read.
_NEEDS_THOUGHT = re.compile(
    r"\d|\b(?:answer|solution|(?<!the )correct|true|false|language|written in|opposite|least|same|translat\w+)\b",
    re.IGNORECASE,
)
_COMPARES = re.compile(r"\b(?:relat|match|similar|compar|better|both|two|first|second|these|pair)", re.IGNORECASE)
_MOST_WORDS_OF_A_NAME = 3


@dataclass(frozen=True, slots=True)
class Wording:
    text: str
    statement: str
    """Holds `LABEL`, unless it is true or false as it stands."""
    is_negated: bool
    """The author asked for the opposite: of a true or false statement, or of what the text is about."""
    remarks: str
    """What else the author said, which an entailment model cannot take in."""
    is_name: bool
    """The text may name a thing, about which the question asks for a fact."""


def text_of(parts: Sequence[str | Hole], substituted: Sequence[int]) -> str:
    return "\n".join(str(parts[position]) for position in substituted)


def spoken(name: str) -> str:
    """`top_up` and `TopUp` as `top up`."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower().split())


def affirmed(sentence: str) -> tuple[str, bool]:
    """The sentence without its one plain negation, and whether it had one."""
    plain = NEGATION.sub(r"\1", sentence, count=1)
    return (sentence, False) if plain == sentence or _NESTING.search(plain) else (plain, True)


def wording_of(question: Question, path: Sequence[str], note: str, options: Sequence[str] | None) -> Wording | None:
    """For the value at `path`, which is one of `options` or else a truth. `None` if there is no text to read."""
    texts, sentences = _texts_and_sentences(question, path[0])
    text = "\n".join(texts)
    if not any(character.isalpha() for character in text):
        return None
    own = next((sentence for sentence in sentences if LABEL in sentence), LABEL)
    others = [one for one in sentences if not (LABEL in one or _OTHER_HOLE in one or _TAG.fullmatch(one))]
    lists = [one for one in others if _only_lists(one, options or ())]
    claim = others[-1] if others and options is None and _CLAIM.search(others[-1]) else None
    others = [one for one in others if one not in lists and (_TEXT not in one or one == claim or _STEERS.search(one))]
    clause, subject = _clause(own), spoken(path[-1])
    if len(path) > 1 or _SAYS_NOTHING.fullmatch(clause):
        if len(path) == 1 and others and not any(_OTHER_HOLE in one for one in sentences):
            clause = others.pop()
        elif note or not _SAYS_NOTHING.fullmatch(subject):
            clause, note = _about(note, subject, is_truth=options is None), ""
        elif lists:
            clause = f"{_TEXT} is {LABEL}"
        else:
            return None
    is_in_sentence = _TEXT in clause
    clause = _NAMED_TEXT.sub(r"\1", re.sub(rf":\s*{_QUOTED_TEXT}|(?<=the )following ", "", clause))
    clause = re.sub(_QUOTED_TEXT, "this text", clause)
    statement, is_negated = _truth(clause) if options is None else _choice(clause)
    if not statement or _NEEDS_THOUGHT.search(statement):
        return None
    if len(texts) > 1 and (options is None or _COMPARES.search(statement)):
        return None
    words = text.split(maxsplit=20)
    is_title = is_in_sentence and all(word[0].isupper() for word in words if len(word) > 3)
    is_name = (len(words) <= _MOST_WORDS_OF_A_NAME or is_title) and text.rstrip()[-1] not in ".!?"
    is_name &= not any(map(_CALLED_A_TEXT.search, sentences))
    remarks = "\n".join(filter(None, [question.instructions, note, *others]))
    return Wording(text, f"{statement[0].upper()}{statement[1:]}.", is_negated, remarks, is_name)


def _texts_and_sentences(question: Question, capture: str) -> tuple[list[str], list[str]]:
    """Values that are long or have a heading are texts, or else the longest is. The rest belong to their sentences."""
    parts, values = question.parts, question.substituted
    headings = {place: _HEADING.search(str(parts[place - 1])[-40:]) if place else None for place in values}
    apart = [place for place in values if headings[place] or len(str(parts[place]).split(maxsplit=5)) > 5]
    apart = apart or sorted(values, key=lambda place: len(str(parts[place])))[-1:]
    pieces, texts = [], []
    for position, part in enumerate(parts):
        if isinstance(part, Hole):
            pieces.append(LABEL if part.name == capture else _OTHER_HOLE)
        elif position in apart:
            pieces.append(_TEXT)
            texts.append(f"{heading[1]}{part}" if (heading := headings[position]) and len(apart) > 1 else part)
        else:
            pieces.append(_MARKS.sub("", part))
    whole = _TEXT_STANDS_APART.sub(r"\1\2\n", "".join(pieces))
    sentences = [sentence.strip() for sentence in _SENTENCE_END.split(whole) if sentence.strip()]
    if question.kind is CallKind.CLAIM and sentences:
        sentences[-1] = f"{sentences[-1].rstrip('.')} {LABEL}"
    # A statement that compares two texts is beyond a model that reads one.
    return [] if any(LABEL in one and one.count(_TEXT) > 1 for one in sentences) else texts, sentences


def _only_lists(sentence: str, options: Sequence[str]) -> bool:
    said = spoken(sentence)
    spare_words = len(said.split()) - sum(len(option.split()) for option in options)
    return bool(options) and spare_words <= 8 and all(option in said for option in options)


def _clause(sentence: str) -> str:
    """The part of a sentence with several holes that is about this one."""
    before, _, after = sentence.partition(LABEL)
    if _OTHER_HOLE in after:
        after = re.split(rf"[,;]|\b(?:and|but|while|with)\b|{_OTHER_HOLE}", after)[0].rstrip()
    if _OTHER_HOLE in before:
        before = re.sub(r"^.*?(?:[,;]|\b(?:and|but|while)\b)(?: and)?", "", before.rpartition(_OTHER_HOLE)[2]).lstrip()
        if len(before.split()) < 3 and ":" not in before and not re.match("the |its ", before):
            before = f"{_TEXT} is {before.removeprefix('is ')}"
    return f"{before}{LABEL}{after}"


def _about(note: str, subject: str, *, is_truth: bool) -> str:
    if note:
        return note if is_truth or note.endswith("?") else f"{note.rstrip('.')}: {LABEL}"
    return subject if is_truth else f"{subject}: {LABEL}"


def _choice(clause: str) -> tuple[str, bool]:
    clause = _CLASSIFY_AS.sub(r"\1 is ", clause.strip(" ."))
    if (asked := _ASKS_FOR.fullmatch(clause.rstrip(f"?: {LABEL}"))) and LABEL not in asked[1]:
        clause = f"{asked[1]} is {LABEL}"
    elif LABEL not in clause:
        clause = f"{clause} {LABEL}"
    elif heading := re.fullmatch(rf"(?:the )?([\w ]+?)(?: is)?\s*[:=]\s*{LABEL}", clause, re.IGNORECASE):
        clause = f"{heading[1]} is {LABEL}" if heading[1].startswith("this") else f"the {heading[1].lower()} is {LABEL}"
    return clause, bool(_NEGATED_LABEL.search(clause))


def _truth(clause: str) -> tuple[str, bool]:
    clause = _AROUND_A_TRUTH.sub("", clause.strip(" .")).strip(" .?")
    if asked := _YES_OR_NO.fullmatch(clause):
        clause = f"{asked[2]} {asked[1].lower()} {asked[3]}"
    elif re.fullmatch(r"not \w+", clause, re.IGNORECASE):
        clause = f"this text is {clause.lower()}"
    elif len(clause.split()) == 1 or re.match(r"(?:is|has|mentions|contains|needs|asks) ", clause, re.IGNORECASE):
        clause = f"this text {'is ' * (' ' not in clause)}{clause.lower()}"
    elif LABEL in clause or len(clause.split()) < 3:
        return "", False
    return affirmed(clause)
