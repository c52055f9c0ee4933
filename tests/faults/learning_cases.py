"""The limit cases of what learns from rows or compares them: the embedded classifier, `agreement` and `kedi.join`."""

import os
import random
import string
from functools import partial
from unittest import mock

import kedi

LABELS = ("A", "B", "C")


def install_tiny_encoders():
    """They have random weights and one layer, and vectors as wide as those of the real ones."""
    from kedi_lang.adapters.local.classifier.reading import JUDGE, MATCHER
    from kedi_lang.adapters.local.encoder import DEFAULT_ENCODER
    from kedi_lang.adapters.local.weights import locate_encoder
    from tests.support.tiny_bert import write_encoder

    for name, width in ((MATCHER, 768), (JUDGE, 768), (DEFAULT_ENCODER, 384)):
        write_encoder(locate_encoder(name).gguf, width)


def taught(kind, rows, text):
    """Gives the answer of the default model, which has no chat model to turn to."""
    install_tiny_encoders()
    del os.environ["KEDI_ADAPTER_MODEL"]
    with kedi.interactive() as session:
        read = session.execute(f"@read(text) -> {kind}:\n  >> <text> gives [value: {kind}].\n  = `value`\n= `read`")
        return read.with_examples([{"text": text, "value": value} for text, value in rows], "value")(text)


def learnt_choices(count):
    """Nearly all the first rows have one label."""
    from kedi_lang.adapters.local.classifier import lessons

    labels = ["A"] * (count - 1000) + ["B", "C"] * 500
    rows = [(f"{label * 4} {number}", label) for number, label in enumerate(labels)]
    with mock.patch.object(lessons, "Learner", wraps=lessons.Learner) as learner:
        said = taught(f"Literal{list(LABELS)}", rows, "CCCC now")
    places = list(learner.call_args.args[0].values())
    return f"{said}, learnt from {[places.count(place) for place in range(3)]}"


def learnt_words(count, gap):
    """Each row has 30 words and commas."""
    from kedi_lang.adapters.local.classifier import lessons

    chance = random.Random(0)

    def row():
        words = ["".join(chance.choices(string.ascii_lowercase, k=2)) for _ in range(14)]
        return f"{gap},{gap}".join([*words, code := str(chance.randrange(100, 1000))]) + f"{gap}.", code

    text, code = row()
    with mock.patch.object(lessons, "Tagger", wraps=lessons.Tagger) as tagger:
        said = taught("str", [row() for _ in range(count)], text)
    return f"{'found' if said == code else said}, learnt from {sum(len(tags) for _, tags in tagger.call_args.args[1])}"


def encoded(length):
    from kedi_lang.adapters.local.encoder import embed

    install_tiny_encoders()
    first, second = embed(["a " * (length // 2) + end for end in "bc"])
    return "told apart" if (first != second).any() else "alike"


def student_taught(count):
    """The labels are random, so more teaching never stops looking worthwhile."""
    from kedi_lang.quality import teaching
    from tests.support.similar import by_words

    sizes, student = [], teaching.Student

    def noting(vectors, *rest):
        sizes.append(len(vectors))
        return student(vectors, *rest)

    program = f"@label(text) -> Literal{list(LABELS)}:\n  = `{LABELS}[__import__('zlib').crc32(text.encode()) % 3]`\n"
    with mock.patch.object(teaching, "Student", noting), kedi.interactive(embedder=by_words) as session:
        session.execute(f"{program}= `label`").map([f"row{number}" for number in range(count)], agreement=0.95)
    return f"learnt from {max(sizes)}"


def joined(length):
    """The right rows differ only by spelling, in their last characters."""
    left, *right = ("x" * (length - 4) + end for end in ("tide", "moon", "salt", "tide"))
    with kedi.context(embedder=lambda texts: [[1.0, 0.0]] * len(texts)):
        return f"{len(kedi.join([left], right, lambda a, b: a == b, candidates=1))} found"


CASES = {
    "3,000 rows to learn a choice from": (partial(learnt_choices, 3_000), "C, learnt from [2000, 500, 500]"),
    "20,000 rows to learn a choice from": (partial(learnt_choices, 20_000), "C, learnt from [2000, 500, 500]"),
    "3,000 words to learn a field from": (partial(learnt_words, 100, " "), "found, learnt from 3000"),
    "90,000 words to learn a field from": (partial(learnt_words, 3_000, " "), "found, learnt from 3000"),
    "90,000 words with no spaces to learn from": (partial(learnt_words, 3_000, ""), "found, learnt from 3000"),
    "a text that just fits an encoder": (partial(encoded, 1_018), "told apart"),
    "a text of 100 MB for an encoder": (partial(encoded, 10**8), "alike"),
    "20,000 rows that agreement cannot learn": (partial(student_taught, 20_000), "learnt from 6000"),
    "a join by cells of 300 characters": (partial(joined, 300), "1 found"),
    "a join by cells of 16 million characters": (partial(joined, 16_000_000), "0 found"),
}
