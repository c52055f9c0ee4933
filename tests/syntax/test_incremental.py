from concurrent.futures import ThreadPoolExecutor

from hypothesis import given, settings
from hypothesis import strategies as st

from kedi_lang.model.source import Source
from kedi_lang.syntax import nodes
from kedi_lang.syntax.cache import BlockCache
from kedi_lang.syntax.interactive import completeness
from kedi_lang.syntax.parser import Document, Mode, clear_cache, parse
from tests.support.syntax import EVERYTHING, assert_located

PIECES = [
    *"\n\n\n \t\\`<>[]()#=:,@~|/.\"'%*\u00a0\u201cé\0",
    *("\n  ", "```", "\n```\n", "\n###\n", "## ", ">> ", "> else:", "> map:", "\n= a\n", "<<", "x", "int", "1", "->"),
    *(f"{line}\n" for line in EVERYTHING.split("\n")),
]
scraps = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
edits = st.lists(st.tuples(st.integers(0, len(EVERYTHING)), st.integers(0, 30), scraps), min_size=1, max_size=4)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@seeded
@given(edits, st.sampled_from([Mode.FILE, Mode.FRAGMENT, Mode.BODY]))
def test_an_edited_document_equals_a_fresh_parse(changes, mode):
    text = EVERYTHING
    document = Document(Source(text), mode=mode)
    for start, length, new in changes:
        text = text[:start] + new + text[start + length :]
        fresh = parse(Source(text), mode=mode, use_cache=False)
        assert document.update(text) == fresh
        assert parse(Source(text), mode=mode) == fresh
        assert_located(fresh)


@settings(seeded, max_examples=500)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join), st.sampled_from(Mode))
def test_any_text_gives_a_tree_or_a_located_fault(text, mode):
    assert_located(parse(Source(text), mode=mode))
    assert completeness(text)[0] in ("complete", "incomplete", "invalid")


def test_a_broken_block_leaves_the_others_usable():
    program = parse(Source("[a] = 1\n@f(x:\n  = <x>\n@g():\n  ```\n  y\n~T(b)\n###\nopen"))
    assert [(offset, type(each)) for offset, each in program.statements()] == [
        (0, nodes.Initialization),
        (6, nodes.TypeDefinition),
    ]
    assert [fault.span.line for fault in program.diagnostics] == [2, 5, 8]


def test_a_moved_block_keeps_its_tree_until_the_cache_is_cleared():
    def last_tree(text):
        return parse(Source(text)).blocks[-1].statements

    before = last_tree("[a] = 1\n= <a>")
    assert last_tree("[b] = 2\n\n[a] = 3\n= <a>") is before
    clear_cache()
    assert last_tree("[a] = 1\n= <a>") is not before


def test_a_document_reparses_only_around_the_edit():
    text = "".join(f"[v{n}] = {n}\n" for n in range(50))
    document = Document(Source(text))
    before = document.program.blocks
    clear_cache()
    after = document.update(text.replace("= 25", "= a \\\n  b")).blocks
    assert [n for n in range(50) if after[n].statements is not before[n].statements] == [24, 25]
    assert after[-1].offset == 50


def test_the_cache_drops_its_oldest_blocks():
    cache = BlockCache(capacity=600)
    first = cache.block("= kept", Mode.FILE, 0, store=True)
    for n in range(100):
        cache.block(f"= {n}", Mode.FILE, 0, store=True)
        assert cache.block("= kept", Mode.FILE, 0, store=True) is first
    assert len(cache) < 12


def test_a_big_source_does_not_push_out_the_rest():
    kept = parse(Source("= kept")).blocks[0]
    parse(Source("".join(f"[v{n}] = {'word ' * 2000}\n" for n in range(150))))
    assert parse(Source("= kept")).blocks[0] is kept


def test_threads_share_the_parser():
    sources = [Source(EVERYTHING.replace("ship", f"ship{n}")) for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(parse, sources)) == [parse(source, use_cache=False) for source in sources]
