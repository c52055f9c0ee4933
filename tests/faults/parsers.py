"""For each reader that Kedi has of its own: where its inputs come from, and what it promises for any of them."""

import collections
import datetime as datetimes
import enum
import io
import json
import logging
import re
import warnings
from contextlib import closing, contextmanager
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal
from unittest import mock

from pydantic import BaseModel

import kedi
from kedi.errors import CassetteError, InvalidReplyError, SessionLoadError
from kedi_lang.api.sessions import open_session
from kedi_lang.model.schema import OutputSchema
from kedi_lang.model.source import Source
from kedi_lang.saving import envelope, files, kinds
from kedi_lang.store.cassette import _kept
from kedi_lang.store.cassette_file import CassetteFile
from kedi_lang.store.lines import UnreadableLine, decode, is_torn
from kedi_lang.syntax.directives import DIRECTIVES
from kedi_lang.syntax.parser import Mode, parse
from tests.faults.fuzzing import WRONG_VALUES, Target, edited, with_wrong_member
from tests.support.examples import kedi_examples
from tests.support.syntax import AWKWARD, assert_located

_SOURCE_PIECES = [
    *"\n\n\n \t\r\\`<>[](){}#=:,@~|/.\"'%*-\u00a0\u201cé\0\ufeff\u2028",
    *(
        "\n  ",
        "\n    ",
        "```",
        "\n```\n",
        "\n###\n",
        "## ",
        ">> ",
        "\n> ",
        "\n= a\n",
        "<<",
        ":=",
        "->",
        "x",
        "int",
        "1",
    ),
    *("`x`", "<x>", "[x]", "[x: int]", "list[", "Literal[", "None", "1e999", "9" * 30, "true"),
]
_JSON_PIECES = [
    *"{}[]\"'\\:,\n 07-.eé\0",
    *(
        "null",
        "true",
        "None",
        "NaN",
        "-Infinity",
        "1e999",
        "1e-999",
        "9" * 30,
        "\\u",
        "\\ud800",
        '"x":',
        "[]",
        "{}",
        '""',
    ),
]


@contextmanager
def source(folder):
    """The seeds are the starts of the top-level blocks of every example, so that new syntax joins by itself."""
    blocks = (block.rstrip() for text in kedi_examples().values() for block in re.split(r"\n(?=[>@~=\[])", text))
    seeds = sorted({block[:160] for block in blocks}) + AWKWARD
    pieces, modes = _SOURCE_PIECES * 3 + [f"> {name}:" for name in DIRECTIVES], list(Mode)

    def read(text):
        program = parse(Source(text), mode=modes[len(text) % len(modes)], use_cache=False)
        assert_located(program)
        return "refused" if program.diagnostics else "read"

    yield Target(lambda chance: edited(chance, seeds, pieces), read)


class Wind(enum.Enum):
    CALM = "calm"
    GALE = "Gale"


class Berth(BaseModel):
    name: str
    depth: float | None = None


_REPLIES = [
    (str, '"a \\"b\\" é"'),
    (int, "-12"),
    (float, "2.5e3"),
    (bool, "true"),
    (Decimal, "10.50"),
    (date, '"2030-01-02"'),
    (datetime, '"2030-01-02T03:04:05Z"'),
    (Literal["ebb", "Flood", 3], '"flood"'),
    (Wind | None, '"GALE"'),
    (list[int], '[1, "2", 3.0,]'),
    (tuple[date, Decimal], '["20300102", "1.5"]'),
    (set[str], "['a', 'b']"),
    (dict[int, bool], '{"1": True, 2: "false"}'),
    (Berth, '"{\\"name\\": \\"n\\"}"'),
    (list[Berth | int], '[{name: "n", "depth": null}, 7]'),
    (Any, '{"a": [1.0, null]}'),
]
_AROUND_REPLIES = ["%s", "%s", "%s", "```json\n%s\n```", "So: %s [ok]", "<think>{</think>%s"]


@contextmanager
def replies(folder):
    """An input is a letter, which names the type that was asked for, and the reply."""
    schemas = [OutputSchema({"x": annotation}) for annotation, _ in _REPLIES]
    seeds = [[around % f'{{"x": {value}}}' for around in _AROUND_REPLIES] for _, value in _REPLIES]
    pieces = [*_JSON_PIECES, "<think>", "</think>", "```", "//", "/*", "*/"]

    def damaged(chance):
        kind = chance.randrange(len(seeds))
        return chr(ord("a") + kind) + edited(chance, seeds[kind], pieces)

    def read(given):
        schema = schemas[ord(given[0]) - ord("a")]
        try:
            values = schema.decode(given[1:])
        except InvalidReplyError as error:
            assert error.message
            return "refused"
        assert list(schema._adapter.validate_python(values, strict=True)) == ["x"]
        return "read"

    yield Target(damaged, read)


_CALL = {"id": "c", "name": "f", "arguments": "{}"}
_RECORDED = [
    {"id": "a", "row": "r", "sample": 0, "reply": "é", "confidence": 0.5, "usage": {"input_tokens": 1}},
    {"id": "b", "failure": {"kind": "ModelCallError", "message": "no"}},
    {"id": "b", "copy_of": "m", "backup": "n", "reply": ""},
    {
        "id": "c",
        "tool_turns": [
            {"role": "assistant", "text": "", "tool_calls": [_CALL]},
            {"role": "tool", "text": "1", "answers": _CALL},
        ],
        "reply": "x",
    },
]


@contextmanager
def cassettes(folder):
    entries = [{"kedi_cassette": 1, "request": {"backend": "direct", "model": "m"}} | entry for entry in _RECORDED]
    lines = [json.dumps(entry, ensure_ascii=False).encode() + b"\n" for entry in entries]
    seeds = lines + [first + second for first in lines[:3] for second in lines[:3]]
    pieces = [piece.encode() for piece in (*_JSON_PIECES, "\r\n", "\ufeff", "\n=======\n")]

    def damaged(chance):
        if chance.random() < 0.7:
            return edited(chance, seeds, pieces)
        entry = with_wrong_member(chance, with_wrong_member(chance, chance.choice(entries)))
        return chance.choice((b"", *lines)) + json.dumps(entry).encode() + b"\n"

    def read(data):
        lines = io.BytesIO(data).readlines()
        try:
            found = list(filter(None, map(decode, lines[:-1] if lines and is_torn(lines[-1]) else lines)))
        except UnreadableLine as error:
            assert error.fault and error.hint
            found = None
        for kept in (_kept(entry) for entry in found or () if "reply" in entry):
            assert all(turn.role for turn in kept.tool_turns) and kept.usage is not None
        # A file costs five times as much, so only every tenth input is also read from one.
        if len(data) % 10 == 0:
            assert repr(_entries_in(folder / "fuzzed.jsonl", data)) == repr(found)
        return "refused" if found is None else "read"

    # Each torn line would log a warning.
    with mock.patch.object(logging.getLogger("kedi"), "disabled", True):
        yield Target(damaged, read)


def _entries_in(path, data):
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    cassette = CassetteFile(path)
    try:
        entries = list(cassette.entries())
    except CassetteError as error:
        assert error.message.startswith("line ")
        return None
    assert all(cassette.find(entry["id"])["id"] == entry["id"] for entry in entries)
    return entries


_SAVED_VALUES = [
    "[True, None, 2**80, float('inf'), 1 + 2j]",
    "(Decimal('1.10'), range(1, 9, 2), b'a', ...)",
    "{(1, 2): {3}, 'a': frozenset({4})}",
    "[datetime.date(2030, 1, 2), datetime.time(3, 4, tzinfo=datetime.UTC), datetime.timedelta(1)]",
    "[collections.deque([1], 3), collections.Counter('aab'), collections.defaultdict(list)]",
    "[[1]] * 2",
    "kedi.Cited(3, 'three', 0, 5, 'three oars')",
    "__import__('numpy').arange(2).reshape(1, 2)",
]
_SAVED_DECLARATIONS = [
    "> model: openai:a\n> settings:\n  seed: 1",
    "> budget:\n  request_limit: 9",
    "[n: list[int] | None] = `None`",
    "@f(a: int = `1`):\n  = <a>",
    "> profile: p:\n  > system: Hi.",
    "```\ndef g(a: int = 1):\n  return a\n```",
]
# Rebuilding these takes milliseconds, so they are drawn less often.
_SAVED_SLOWLY = ["~Oar(size: int = `1`)\n[oar] = `Oar()`", "[table] = `__import__('pandas').DataFrame({'a': ['b']})`"]


@contextmanager
def sessions(folder):
    """Most inputs get a right hash after the damage, or the check of the hash would be all that is tried."""

    def body_of(program):
        with kedi.interactive(env={"Decimal": Decimal, "collections": collections, "datetime": datetimes}) as session:
            session.execute(program)
            return json.loads(session.dump(folder / "seed.json").read_bytes())["session"]

    quick = [f"`x = {value}`" for value in _SAVED_VALUES] * 3 + _SAVED_DECLARATIONS
    bodies = {program: body_of(program) for program in {*quick, *_SAVED_SLOWLY}}
    seeds = [bodies[program] for program in quick * 5 + _SAVED_SLOWLY]
    whole = [envelope.sealed(body) for body in seeds]
    parts = [
        *WRONG_VALUES * 5,
        *kinds.BY_TAG,
        *(part for _, body in sorted(bodies.items()) for part in _parts_of(body)),
    ]
    pieces = [piece.encode() for piece in _JSON_PIECES]

    def damaged(chance):
        if chance.random() < 0.3:
            return edited(chance, whole, pieces)
        body = dict(chance.choice(seeds))
        for _ in range(chance.choice((1, 2, 2))):
            name = chance.choice(("objects", "objects", "items"))
            body[name] = with_wrong_member(chance, body[name], parts)
        return envelope.sealed(body)

    def read(data):
        try:
            contents = files.read(data, session).contents
        except SessionLoadError as error:
            assert error.message and error.hint
            return "refused"
        try:
            contents.install(session)
            contents.under(session.configuration())
        finally:
            session.reset()
            for item in contents.items:
                session.top.namespace.pop(item.name, None)
        return "read"

    with closing(open_session()) as session, warnings.catch_warnings(action="ignore"):
        yield Target(damaged, read)


def _parts_of(value):
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield part
        yield from _parts_of(part)


TARGETS = {"source": source, "replies": replies, "cassettes": cassettes, "sessions": sessions}
