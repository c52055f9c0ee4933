import copy
import pickle
from itertools import pairwise

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import kedi
from kedi.errors import ConfigurationError

PIECES = ["word", "Two words. ", " ", "\n", "\r\n", "\n\n", "\x1c", "e\u0301", "👩‍👩‍👧", "\ud800", "長い文。", " " * 30]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=40).map("".join)
PROSE = "Rain fell all day. The river rose.\n\nBy night the ford was closed to carts. Nobody crossed it.\n\nIt fell.\n"


@settings(max_examples=150)
@given(TEXTS, st.integers(1, 60), st.integers(0, 59))
@example("a" + "\u0301" * 9, 2, 1)
def test_chunks_cover_any_text_and_say_where_they_stood(text, size, overlap):
    overlap %= size
    for shared in (0, overlap):
        chunks = kedi.chunks(text, size, shared)
        assert all(text[chunk.start : chunk.end] == chunk and 0 < len(chunk) <= size for chunk in chunks)
        assert all(a.start < b.start and a.end < b.end and 0 <= a.end - b.start <= shared for a, b in pairwise(chunks))
        assert (chunks[0].start, chunks[-1].end) == (0, len(text)) if text else chunks == []


def test_cuts_fall_at_paragraphs_then_at_sentences_and_leave_no_blank_chunk():
    assert kedi.chunks(PROSE, 70) == [PROSE[:36], PROSE[36:]]
    assert kedi.chunks(PROSE, 45) == [PROSE[:36], "By night the ford was closed to carts. ", PROSE[75:]]
    assert all(chunk.strip() for size in range(12, 80) for chunk in kedi.chunks(PROSE.strip(), size))


def test_an_overlap_repeats_whole_sentences():
    text = "One is here. Two is here. Six is here. Ten is here."
    assert [chunk.strip() for chunk in kedi.chunks(text, 27, 14)] == [text[:25], text[13:38], text[26:]]


def test_the_splitter_sees_each_part_of_one_long_line_only_a_few_times(monkeypatch):
    import semantic_text_splitter

    real, seen = semantic_text_splitter.TextSplitter, []

    class Watched:
        def __init__(self, *arguments, **keywords):
            self.chunk_indices = lambda text: seen.append(len(text)) or real(*arguments, **keywords).chunk_indices(text)

    monkeypatch.setattr(semantic_text_splitter, "TextSplitter", Watched)
    assert len(kedi.chunks("a" * 100_000)) == 50
    assert max(seen) < 5000 and sum(seen) < 300_000


def test_a_chunk_keeps_its_place_when_copied_and_is_sent_as_text(provider, session):
    chunk = kedi.chunks(PROSE, 70)[1]
    assert [(one.start, one.end) for one in (pickle.loads(pickle.dumps(chunk)), copy.copy(chunk))] == [(36, 104)] * 2
    session.execute("@say(text):\n  [said] << <text>\n  = <said>\n= `say`").map([chunk])
    assert provider.requests[0].prompt == chunk


@pytest.mark.parametrize("sizes", [(0, 0), (2.5, 0), (True, 0), (10, 10), (10, -1), (10, None)])
def test_wrong_sizes_are_refused(sizes):
    with pytest.raises(ConfigurationError, match=r"(size|overlap) cannot be"):
        kedi.chunks("text", *sizes)


def test_only_text_is_taken():
    with pytest.raises(TypeError, match="chunks takes a str, not list"):
        kedi.chunks(["text"])
