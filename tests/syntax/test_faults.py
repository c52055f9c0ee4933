"""Each case marks the place of its fault with ⟦ and ⟧, then gives words of the message and of the hint."""

import pytest

from kedi_lang.model.errors import KediParseError
from kedi_lang.model.limits import MAX_NESTING, MAX_SOURCE_BYTES
from kedi_lang.model.source import Source, Span
from kedi_lang.syntax.parser import Mode, parse_or_raise
from tests.support.syntax import faults

TEXT = [
    ("= C:⟦\\d⟧ata", "unknown escape \\d", "\\\\"),
    ("= ⟦<user.name>⟧", "not a substitution", "<`user.name`>"),
    ("= ⟦<xs[0]>⟧", "not a substitution", "<`xs[0]`>"),
    (">> ⟦[see below]⟧", "not a capture", "\\["),
    (">> [Note: read ⟦this⟧]", "expected ']'", "\\["),
    (">> Give [n: int⟦⟧", "expected ']', but found the end of the line", "The [ before n is never closed"),
    ("= a \\\n  ⟦[b]⟧", "capture [b] cannot stand in a value", "<b>"),
    (">> <f(⟦[b]⟧)>", "a call argument", ">>"),
    (">> [a] and\n[⟦a⟧: int]", "a is captured twice", "own name"),
    ("= ⟦<f(⟧a", "never closed", ")>"),
    ("= <f(a ⟦(⟧b))>", "must be escaped", "\\("),
    ("= it⟦`⟧s", "never closed", "\\`"),
    ("[a] = ⟦<<photo>>⟧", "cannot stand in a value", "<photo>"),
    ("= ⟦<<scan>>⟧", "<<scan>> attaches a value", "<scan>"),
    ("> show: ⟦<<photo>>⟧", "cannot stand in > show:", "<photo>"),
    ("> system: Mind ⟦<<photo>>⟧", "cannot stand in instructions", "<photo>"),
    (">> See <f(⟦<<photo>>⟧)>", "a call argument", "<photo>"),
    (">> See <<f(a⟦)>⟧ and <<g()>>", "not closed by )>>", "\\<"),
    (">> See <⟦<page.image>⟧>", "not a substitution", "Bind it first"),
    (">> Is it [a: Literal[⟦\u201c⟧yes\u201d]]", "straight quotes", "Retype"),
    ("[a: Annotated[int, Field⟦(⟧ge=1)]] = b", "found '('", "backticks"),
    ("> system: Use ⟦<f(⟧)>", "cannot call a procedure", "Bind"),
    ("⟦>>⟧\n= a", "template is empty", "after >>"),
]
STRUCTURE = [
    ("[a] = b\n  ⟦[c] = d⟧", "indented", "Remove its indentation"),
    ("@f():\n\t[a] = b\n  ⟦= c⟧", "matches no enclosing block", "by 4 spaces, not 2. A tab"),
    (">> a\n  ⟦> quoted⟧", "indented", "\\>"),
    ("⟦@f():⟧\n= a", "has no body", "Indent"),
    ("@f()⟦⟧\n  = a", "expected '->' or ':'", "@name("),
    ("@f⟦:⟧\n  = a", "expected '('", "@name("),
    ("@f⟦(⟧a, b:\n  = a", "never closed", ")"),
    ("@f(a: int = ⟦3⟧):\n  = a", "expression in backticks", "`3`"),
    ("@f(a, ⟦a⟧):\n  = a", "parameter a is declared twice", "Rename"),
    ("@f(a = `1`, ⟦b⟧):\n  = a", "follows one with a default", "Move"),
    ("~T(⟦from⟧)", "Python keyword", "from_"),
    ("~T(⟦a = `1`⟧)", "default but no type", "a: Type"),
    ("[a] ⟦==⟧ b", "==", "single ="),
    ("[a] ⟦=⟧ # c", "nothing on its right", '`""`'),
    ("⟦[a] += 1⟧", "looks like a binding", ":="),
    ("⟦[my name] = Ada⟧", "looks like a binding", "[name] = value"),
    ("[a: ⟦int⟧] := b", ":= takes no type", "Drop"),
    ("> loop [⟦args⟧]: `a`:\n  `b`", "args is reserved", "another name"),
    (">> Give [⟦args⟧]", "args is reserved", "another name"),
    ("= a\n\n⟦> show: b⟧\n> show: c", "never runs", "> show:"),
    ("> if: `a`:\n  = b\n> else:\n  = c\n⟦= d⟧", "never runs", "above"),
    ("> if: `a`:\n  `b`\n⟦> elif⟧: `c`:\n  `d`", "unknown directive elif", "nest"),
    ("> if: `a`:\n  `b`\n> else ⟦if⟧: `c`:\n  `d`", "expected ':'", "nest"),
    ("[a] = b\n⟦> else:⟧\n  `c`", "no > if:", "indentation"),
    ("> if: ⟦`a`⟧\n  `b`", "must end with a colon", "> if: `a`:"),
    ("> if: x > 3⟦:⟧\n  `b`", "no final colon", "backticks"),
    ("> if: ⟦`a`⟧ is odd\n  `b`", "bare backtick", "<`expression`>"),
    ("> loop [i⟦:⟧ int]: `a`:\n  `b`", "expected ']'", "untyped"),
    ("> loop [i]: `a`:\n  `b`\n> map:\n  `c`\n⟦> map:⟧\n  `d`", "no > loop", "one map"),
    ("> loop [i]: `a`:\n  `b`\n> map:\n  > if: `c`:\n    ⟦= d⟧", "> map: body", "after the map"),
    ("> import: a⟦.⟧kedi", "found '.'", "without .kedi"),
    ("> import: a:\n  b\n  ⟦b⟧", "imported twice", "once"),
    ("@f():\n  ⟦> import⟧: a", "cannot stand in a procedure", "top level"),
    ("⟦###⟧\n= a", "never closed", "###"),
    ("⟦\u200b⟧[a] = b", "ZERO WIDTH SPACE", "Delete"),
    ("= a⟦\0⟧", "NUL", "UTF-8"),
    ("= a⟦\udce9⟧", "not UTF-8", "UTF-8"),
]
PYTHON = [
    ("⟦print(x)⟧", "Python call", ">>"),
    ("⟦x = df[mask]⟧", "Python assignment", "backticks"),
    ("⟦import os⟧", "Python import", "backticks"),
    ("⟦df.shape⟧", "attribute access", "backticks"),
    ("⟦total⟧", "single word", "= <total>"),
    (">> a\n\n⟦print(x)⟧", "Python call", "fence"),
    ("⟦def f(x):⟧\n  return x", "Python def", "@name("),
    ("for x in xs:\n  ⟦`f(x)`⟧", "indented", "> loop [item]"),
    ("⟦>>>⟧ f(x)", "Python's console", "backticks"),
    ("= é `'é' + ⟦*⟧ 2`", "invalid Python", "one line"),
    ("= `x ⟦=⟧ 1`", "invalid Python", "Only an expression"),
    ("`⟦return 1⟧`", "'return' outside function", "= `value`"),
    ("`é = ⟦await f()⟧`", "'await' outside function", "synchronous"),
    ("@f():\n  ```\n  a = 1\n  ⟦yield a⟧\n  return a\n  ```", "'yield' outside function", "def"),
    ("@f():\n  = ```\n  a = <b>\n  c = ⟦(⟧1,\n  ```", "never closed", "fence"),
    ("```⟦python⟧\na = 1\n```", "no label", "``` alone"),
    ("```⟦kedi⟧\n= a\n```", "no label", "Markdown"),
    ("[a] = ⟦```⟧\nreturn 1", "never closed", "indentation"),
    ("[a] = ```\n  return 1\n  ⟦```⟧", "does not line up", "indentation"),
]
DIRECTIVES = [
    ("⟦> modle⟧: a", "unknown directive modle", "model"),
    ("⟦> temperature⟧: 0", "unknown directive", "> settings:"),
    ("⟦> To⟧ be or not", "unknown directive To", "Markdown quote"),
    ("> model ⟦gpt⟧", "expected ':'", "> model: provider:name"),
    ("⟦> model:⟧", "has no value", "provider:name"),
    ("> model: ⟦<name>⟧", "does not substitute", "`name`"),
    ('> model: ⟦"a"⟧', "no quotes", "provider:name"),
    ("> hooks:\n  pre_tool_use: ⟦cap⟧", "a hook is a Python value", "`cap`"),
    ("> adapter: ⟦claude⟧", "agent harness", "> agent: claude"),
    ("> agent: ⟦dspy⟧", "a framework", "> adapter: dspy"),
    ("> adapter: ⟦Pydantic⟧", "does not take Pydantic", "Did you mean pydantic?"),
    ("> effort: ⟦huge⟧", "does not take huge", "xhigh"),
    ("> agent: ⟦acp⟧", "needs the key command", "command:"),
    ("> agent: ⟦a2a⟧:\n  poll_interval: 1", "needs the key endpoint", "endpoint:"),
    ("> agent: a2a:\n  endpoint: ⟦http://a.org⟧", "https", "base URL"),
    ("> agent: a2a:\n  endpoint: `a`\n  auth:\n    scheme: bearer\n    ⟦token⟧: b", "no key token", "token_env"),
    ("> agent: a2a:\n  endpoint: `a`\n  ⟦auth⟧:\n    scheme: bearer", "exactly one source", "token_env"),
    ("> agent: a2a:\n  endpoint: `a`\n  auth:\n    scheme: bearer\n    ⟦password_env⟧: B", "does not fit", "token_env"),
    ("> settings:\n  ⟦temprature⟧: 0", "no key temprature", "temperature"),
    ("> settings:\n  seed: 1\n  ⟦seed⟧: 2", "given twice", "Keep one"),
    ("> settings:\n  ⟦seed = 1⟧", "not a key: value line", "colon"),
    ("> settings:\n  ⟦> model: a⟧", "not directives", "Drop the >"),
    ("> settings:\n  ⟦extra_body⟧:\n    a: 1", "no value on its line", "dict"),
    ("> settings:\n  tool_reason: ⟦true⟧", "does not take true", "enabled"),
    ("> history:\n  enabled: true\n  processor: ⟦a⟧", "must be a function", "backticks"),
    ("⟦>⟧ skills:\n  include_all: true", "needs the key enabled", "enabled:"),
    ("> skills:\n  enabled: true\n  max_skills: ⟦0⟧", "from 1 to 100", "digits"),
    ("> requires:\n  mcp\n  ⟦efort⟧", "does not take efort", "effort"),
    ("> use: ⟦a, b⟧", "must be a name", "one name"),
    ("> budget:\n  request_limit: ⟦1.5⟧", "whole number", "digits"),
    ("> budget:\n  request_limit: ⟦true⟧", "whole number", "digits"),
    ("> budget:\n  token_limit: `⟦n⟧`", "literal", "backticks"),
    ("> budget:\n  cost_limit: ⟦$5⟧", "a number", "Write 5 alone"),
    ("> mcp:\n  transport: ⟦sse⟧", "needs the key url", "url:"),
    ("> mcp:\n  command: a\n  args: ⟦b c⟧", "list of strings", '["first"'),
    ("⟦> subagent⟧: a", "top level", "in a profile"),
    ("> profile: p:\n  ⟦[a] = b⟧", "in a profile", "only directives"),
    ("> profile: p:\n  > agent: codex\n  ⟦> adapter: dspy⟧", "both", "second profile"),
    ("> profile: p:\n  > output: int\n  ⟦> output: str⟧", "only one > output:", "Keep"),
    ("> profile: p:\n  > workflow: ⟦dinamic⟧", "does not take dinamic", "dynamic"),
    ("> profile: p:\n  > max_agents: ⟦101⟧", "from 1 to 100", "digits"),
    ("@f():\n  `a`\n  ⟦>⟧ tool:\n    risk: read_only", "must come first", "docstring"),
    ("> task⟦:⟧ kid:\n  >> a", "expected '['", "> task [job]: child:"),
    ("> task [j]: kid:\n  >> a\n  ⟦>> b⟧", "second statement", "exactly one template"),
    ("⟦> package⟧: a:\n  source: b", "top level", "package.kedi"),
]
SUITES = [
    ("@test: f:\n  > case: a:\n    `b`\n  ⟦> case: a:\n    `c`⟧", "case a is declared twice", "label"),
    ("@test: f:\n  > case: a:\n    ⟦assert b⟧", "test case", "backtick"),
    ("@f():\n  ⟦@test: f:⟧\n    > case: a:\n      `b`", "in a procedure", "top level"),
    ("@eval: f:\n  > metric: a:\n    = `1`\n  > metric: ⟦b⟧:\n    = `1`", "only one > metric:", "@eval:"),
    ("@eval: f:\n  > data: a:\n    = ⟦[1, 2]⟧", "not text", "`expression`"),
    ("@eval: f:\n  > at_least: ⟦90%⟧", "a number", "Write 0.9 for 90%"),
    ("⟦> optimize⟧: a:\n  >> b", "top level", "in a procedure"),
    ("@f():\n  > optimize: a:\n    b c\n  > optimize: ⟦a⟧:\n    d e", "declared twice", "name"),
    ("@f():\n  ⟦> auto:\n    a⟧\n  = b", "whole body", "nothing else"),
]
MODES = [
    (Mode.FILE, "  ⟦= a⟧", "indented", "Remove"),
    (Mode.FRAGMENT, "⟦> export: *⟧", "in a cell", ".kedi file"),
    (Mode.FRAGMENT, "⟦> package⟧: a:\n  source: b", "cannot stand", "package.kedi"),
    (Mode.FRAGMENT, "  [a] = b\n⟦= c⟧", "matches no enclosing block", "by 2 spaces"),
    (Mode.BODY, "⟦> profile⟧: p:\n  > model: a", "in a procedure", "top level"),
    (Mode.BODY, "> optimize: a:\n  b c\n> optimize: ⟦a⟧:\n  d e", "declared twice", "name"),
    (Mode.MANIFEST, "⟦⟧# empty", "no > package:", "source"),
    (Mode.MANIFEST, "⟦[a] = b⟧", "package.kedi", "only comments"),
    (Mode.MANIFEST, "> package: a:\n  source: b\n⟦> package: c:\n  source: d⟧", "only one", "own"),
    (Mode.MANIFEST, "⟦> package: a:⟧", "needs the key source", "main.kedi"),
    (Mode.MANIFEST, "> package: ⟦Tides⟧:\n  source: b", "package name", "lower-case"),
    (Mode.MANIFEST, "> package: a:\n  source: ⟦../b⟧", "inside the package", "relative"),
    (Mode.MANIFEST, "> package: a:\n  source: b\n  version: ⟦one⟧", "PEP 440", "1.2.0"),
    (Mode.MANIFEST, "> package: a:\n  source: b\n  python: ⟦python@3.13-3.9⟧", "range", "rising"),
    (Mode.MANIFEST, "> package: a:\n  source: b\n  python_dependencies:\n    ⟦- c⟧", "PEP 508", "dash"),
]
CASES = [(Mode.FILE, *case) for case in TEXT + STRUCTURE + PYTHON + DIRECTIVES + SUITES] + MODES


def place_after(text):
    return text.count("\n") + 1, len(text.rpartition("\n")[2])


@pytest.mark.parametrize(("mode", "marked", "cause", "hint"), CASES, ids=[ascii(case[1]) for case in CASES])
def test_a_fault_has_a_place_a_cause_and_a_hint(mode, marked, cause, hint):
    before, _, rest = marked.partition("⟦")
    inside, _, after = rest.partition("⟧")
    [fault] = faults(before + inside + after, mode)
    assert cause in fault.message
    assert hint in fault.hint
    assert fault.span == Span(*place_after(before), *place_after(before + inside))


def test_parse_or_raise_reports_every_broken_block():
    with pytest.raises(KediParseError) as caught:
        parse_or_raise(Source("[a] = \\q\n[b] = fine\n\n> effort: huge", "main.kedi"))
    assert (caught.value.path, caught.value.line, caught.value.column) == ("main.kedi", 1, 7)
    assert [fault.span.line for fault in caught.value.diagnostics] == [1, 4]


@pytest.mark.parametrize(
    "nested",
    [
        lambda depth: "".join(" " * level + "> if: `a`:\n" for level in range(depth)) + " " * depth + "= b",
        lambda depth: "= " + "<f(" * depth + ")>" * depth,
        lambda depth: "[a: " + "list[" * depth + "int" + "]" * depth + "] = b",
    ],
    ids=["blocks", "calls", "types"],
)
def test_the_nesting_limit(nested):
    assert faults(nested(MAX_NESTING)) == ()
    for depth in (MAX_NESTING + 1, 2000):
        [fault] = faults(nested(depth))
        assert "more than 100 levels" in fault.message


@pytest.mark.parametrize("code", ["(" * 5000 + ")" * 5000, "-" * 50_000 + "1", "1" + "+1" * 50_000], ids=len)
def test_python_too_deep_to_compile_is_a_fault(code):
    assert "nested" in faults(f"= `{code}`")[0].message


def test_the_size_limit_counts_bytes():
    [fault] = faults("= " + "é" * (MAX_SOURCE_BYTES // 2))
    assert "10 MB" in fault.message
