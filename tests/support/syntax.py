"""Short ways to parse and to write down a tree."""

from kedi_lang.model.source import Source
from kedi_lang.syntax import nodes
from kedi_lang.syntax.parser import Mode, parse, parse_or_raise

EVERYTHING = """\
# Every construct of the language
```
import math  # the prelude
```
> import: geo/tides:
  Tide
> agent: a2a:
    endpoint: https://port.example.org
    auth:
        scheme: bearer
        token_env: PORT_TOKEN
> settings:
  temperature: 0.2
~Berth(
  name,  # as painted
  depth: float | None = `None`,
)
@moor(ship, tons: int = `10`) -> list[Berth]:
  ###
  Finds a berth.
  ###
  > tool:
    retry_on:
      OSError
  > optimize: pick:
    The <ship> fits [berth: Literal["north", "south"]].
  > if: the <ship> is in distress
    = `[]`
  > else:
    [fee: int] = ```
    return tons * 2
    ```
  = <lookup(<berth>, `fee`)>

> profile: pilot:
  > system:
    You steer.
    ## Rules
  > output: Berth
>> Describe the harbour \\
   at dawn: [scene]

## Style
`1 + 1`
`print(scene)`
[poem] << Rhyme <scene>.
> loop [n]: `range(3)`:
  Count to <n> in [words].
> map:
  [poem] := <poem> <words>
> task [job]: pilot:
  >> Steer to [goal].
> await [done]: job
@guess(n: int) -> int:
  > auto:
    Double it.
= <poem>
> export: *
@test: moor:
  > case: fits:
    `assert moor("Ada")`
@eval: moor:
  > data: ships:
    = `["Ada"]`
  > metric: found(ships):
    = `bool(moor(ships))`
  > at_least: 0.5
"""
# Valid sources that a highlighter easily gets wrong.
AWKWARD = [
    ">> Write a post.\n#<topic> is its tag",
    ">> Write a post.\n#[tag] is its tag",
    "#<topic> is no row here",
    ">> Write.\n## About <topic> in [style]",
    "## No heading here",
    ">> ## About <topic>",
    "> system:\n  #<topic> matters\n  = <sign> # why",
    ">> One \\\n  # two <three> \\ # why\n  four",
    ">> One \\ # why\n  = <two>",
    "@f():\n  > auto:\n    Keep <this>, [that] and # these.",
    "> settings:\n  stop: ['a #b'] # why",
    "> mcp:\n  command: run <it> [now]",
    "@f(\n  a,\n#1 why\n  b: dict[str, int],\n):\n  = <a>",
    "@ f(a):\n  = <a>",
    "[ x ] and <\u2118> and <a\u00b7b> and [c\u00b7d]",
    '[x: Literal["]"]] = <y>',
    '>> Pick [x: Literal["a] = b"]] now',
    "> loop [a]: `b`: # why\n\t> show: <f(<a>, g)>",
    "> profile: p:\n  > output: list[a.B]",
    "```\nx = 1\n``` # why\n= <x>",
    "= ``` # why\nreturn 1\n```",
]


def statements(text, mode=Mode.FILE):
    return [statement for _, statement in parse_or_raise(Source(text), mode=mode).statements()]


def only(text, mode=Mode.FILE):
    [statement] = statements(text, mode)
    return statement


def faults(text, mode=Mode.FILE):
    return parse(Source(text), mode=mode).diagnostics


def assert_inside(span, source):
    assert 1 <= span.line <= span.end_line <= len(source.lines)
    assert 0 <= span.column <= len(source.line(span.line))
    assert 0 <= span.end_column <= len(source.line(span.end_line))
    assert span[:2] <= span[2:]


def assert_located(program):
    for fault in program.diagnostics:
        assert fault.message and fault.hint
        assert_inside(fault.span, program.source)
    for offset, statement in program.statements():
        assert_inside(statement.span.shifted(offset), program.source)


def covered(text, span):
    """The characters of `text` under a span."""
    lines = text.split("\n")[span.line - 1 : span.end_line]
    lines[-1] = lines[-1][: span.end_column]
    return "\n".join(lines)[span.column :]


def sketch(node):
    """A tree without its spans: a name is its text, text is a list of parts, and any other node is a tuple."""
    match node:
        case nodes.Identifier() | nodes.Plain():
            return node.text
        case nodes.Text():
            return sketch(node.parts)
        case nodes.Python():
            return f"`{node.code}`"
        case nodes.TypeName():
            return ".".join((node.name, *node.attributes))
        case nodes.Node():
            values = [sketch(getattr(node, name)) for name in node.__match_args__[1:]]
            while values and (values[-1] is None or values[-1] is False or values[-1] == []):
                values.pop()
            return (type(node).__name__, *values)
        case tuple():
            return [sketch(item) for item in node]
    return node
