"""What the fixtures were made from. Add programs freely, but edit none: a release has stored its prompts and rows."""

import http.client
import itertools
import json
import os
import re
from contextlib import nullcontext
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest

import kedi
from kedi import errors
from kedi.agent_adapter import AdapterCapabilities
from tests.support.fake_provider import KEY, HttpError, UseTools

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))
UNLUCKY = "Zennor"
"""In the one prompt of each job that was refused when its journal was written."""
TOWNS = ["Oban", "Ely", UNLUCKY, "Rye"]


def expected_of(release):
    return json.loads((release / "expected.json").read_text("utf-8"))


def stored(section):
    """Test parameters. A release is tested only with the programs that it knew."""
    return [
        pytest.param(release, name, expected, id=f"{release.name}-{name}")
        for release in RELEASES
        for name, expected in expected_of(release)[section].items()
    ]


def counting(label, refused=None):
    """A script whose answers are `label 1`, `label 2` and so on, so that a value shows which request it came from."""
    numbers = itertools.count(1)

    def filled(schema, number, definitions):
        if "$ref" in schema:
            return filled(definitions[schema["$ref"].rpartition("/")[2]], number, definitions)
        if "enum" in schema:
            return schema["enum"][number % len(schema["enum"])]
        if schema["type"] == "object":
            return {name: filled(inner, number, definitions) for name, inner in schema["properties"].items()}
        if schema["type"] == "array":
            return [filled(schema["items"], number, definitions)]
        return {"integer": number, "boolean": number % 2 == 1, "string": f"{label} {number}"}[schema["type"]]

    def script(request):
        if refused and refused in request.prompt:
            raise HttpError(400, "refused")
        number = next(numbers)
        if "on_shelf" in request.tools and request.messages[-1]["role"] == "user":
            return UseTools(("on_shelf", {"shelf": number}))
        if request.schema:
            return filled(request.schema, number, request.schema.get("$defs", {}))
        return f"{label} {number}" + ("" if request.prompt.isascii() else " çığ 雪 🐈")

    return script


def plain(value):
    """As JSON holds it, with `None` for a row that failed."""
    if isinstance(value, pd.DataFrame):
        return [None if pd.notna(row.pop("error")) else plain(row) for row in value.to_dict("records")]
    if isinstance(value, dict):
        return {name: plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner) for inner in value]
    if hasattr(value, "model_dump"):
        return {type(value).__name__: value.model_dump()}
    return None if isinstance(value, Exception) else value


class Relay:
    """A custom adapter. It asks the fake provider, so that its calls are counted with all others."""

    kind, shortname = "agent-framework", "relay"
    capabilities = AdapterCapabilities(supports_structured_output=True, supports_model_override=True)

    def profile_override(self, profile):
        return nullcontext()

    def invoke_sync(self, *, prompt, **_):
        connection = http.client.HTTPConnection(urlsplit(os.environ["OPENAI_BASE_URL"]).netloc)
        body = {"model": "relayed", "messages": [{"role": "user", "content": prompt}]}
        connection.request("POST", "/v1/chat/completions", json.dumps(body))
        reply = json.load(connection.getresponse())
        connection.close()
        if "error" in reply:
            raise errors.ModelCallError(reply["error"]["message"])
        return reply["choices"][0]["message"]["content"]

    def produce_sync(self, *, template, output_schema, **_):
        return dict.fromkeys(output_schema, self.invoke_sync(prompt=template))


@kedi.query(system="Answer as a guidebook would.")
def sight_in(town: str, season: str = "spring") -> str:
    """kedi
    >> In <season>, the sight to see in <town> is [sight].
    = `sight`
    """


def job(source, rows=TOWNS, session_options=None, **fixed):
    """Maps the last procedure of `source` over `rows`, which a function gives where they are costly to make."""
    name = re.findall(r"^@(\w+)", source, re.MULTILINE)[-1]

    def perform(**options):
        with kedi.interactive(**session_options or {}) as session:
            procedure = session.execute(f"{source}\n= `{name}`")
            result = procedure.map(rows() if callable(rows) else rows, errors="keep", **fixed, **options)
            return plain(result.compute(scheduler="synchronous") if hasattr(result, "compute") else result)

    return perform


def asking(name, prompt, directives="> adapter: direct"):
    return f"{directives}\n@{name}(town) -> str:\n  >> {prompt} [answer].\n  = `answer`"


def two_partitions():
    import dask.bag

    # Oban is in both, and has another answer in each.
    return dask.bag.from_sequence(["Oban", "Ely", "Oban", "Oban", UNLUCKY, "Rye"], npartitions=2)


SHELF_TOOL = """
@on_shelf(shelf: int) -> int:
  ###
  How many parts lie on a shelf.
  ###
  > tool:
    risk: read_only
  = `100 + shelf`
> use: on_shelf
"""
FARES = """
~Fare(operator, pence: int)
@fare(town, miles: int) -> Fare:
  >> For the <miles> miles to <town>, the fare is [found: Fare].
  = `found`
"""
TRIPS = """
@trip(town, day: date, hours: float, note: str | None) -> str:
  >> On <day>, with <hours> hours in <town> (<note>), visit [place].
  = `place`
"""
SEVERAL_CALLS = """
> adapter: direct
@motto(town):
  [first] << Pick a word.
  [second] << Pick a word.
  >> From <first> and <second>, the motto of <town> is [motto].
  = <first>, <second>, <motto>
"""
HISTORY = """
> history: enabled
@chat(town):
  [greeting] << Greet a traveller.
  >> The way to <town> is [way].
  = <greeting>, <way>
"""
NESTED = f"""
{asking("harbour", "The harbour of <town> is")}
@harbours(towns: list[str]) -> list[str]:
  = `harbour.map(towns)`
"""

JOBS = {
    "direct": job(asking("river", "<town> stands on the river")),
    "pydantic": job(asking("county", "<town> lies in", "> adapter: pydantic")),
    "responses_api": job(asking("saint", "The saint of <town> is", "> model: openai:fake")),
    "duplicate_rows": job(asking("pub", "A pub in <town> is"), ["Oban", "Ely", "Oban", UNLUCKY, "Oban", "Ely"]),
    "same_prompt_in_other_rows": job(
        asking("joke", "A joke for <`town if town.isalpha() else 'anyone'`> is"), ["1", "2", UNLUCKY, "3"]
    ),
    "data_frame": job(
        FARES, pd.DataFrame({"miles": [3, 8, 5, 3], "unused": [*"abcd"], "town": ["Oban", "Oban", UNLUCKY, "Ely"]})
    ),
    "dates_gaps_and_a_constant": job(
        TRIPS,
        pd.DataFrame({"town": TOWNS, "day": date(2030, 1, 2), "note": ["wet", None, "far", None]}),
        hours=1.5,
    ),
    # One row at a time where answers enter later prompts, so that recording again gives the same prompts.
    "several_calls": job(SEVERAL_CALLS, session_options={"parallel": False}, concurrency=1),
    "history": job(HISTORY, concurrency=1),
    "tool": job(asking("stock", "The stock in <town> is", SHELF_TOOL)),
    "nested": job(NESTED, [["Oban", "Ely", "Oban"], ["Oban", UNLUCKY], ["Rye"]]),
    "query": lambda **options: plain(sight_in.map(TOWNS, errors="keep", **options)),
    "temperature": job(
        asking("verse", "A verse on <town> is", "> adapter: direct\n> settings:\n  temperature: 0.9"), [*TOWNS, "Oban"]
    ),
    # As numbers these keys sort 2, 10, and as the text that JSON makes of them 10, 2.
    "logit_bias": job(
        asking("colour", "The colour of <town> is", "> adapter: direct\n> settings:\n  logit_bias: `{10: -5, 2: 5}`")
    ),
    "non_ascii": job(
        "> adapter: direct\n@şehir(ad):\n  [söz] << <ad> için bir söz.\n  = <söz>",
        ["İzmir", "東京", UNLUCKY, "🐈 a\u2028b", "e\u0301"],
    ),
    "replaced": job(asking("mayor", "The mayor of <town> is")),
    "torn": job(asking("hill", "The hill above <town> is")),
    "key_in_prompt": job(asking("leak", "The log <town> shows"), [f"Bearer {KEY}", "Bearer [redacted]", UNLUCKY]),
    "custom_adapter": job(asking("market", "The market of <town> is", ""), session_options={"adapter": Relay()}),
    "dask_bag": job(asking("bridge", "The bridge of <town> is"), two_partitions),
}


def fragment(source, **options):
    def perform():
        with kedi.interactive(**options) as session:
            return plain(session.execute(source))

    return perform


def refusal():
    try:
        return fragment(f"[reply] << Say something {REFUSED_WORD}.\n= <reply>")()
    except errors.ModelCallError as error:
        return {"failed": error.message}


REFUSED_WORD = "unspeakable"
CAPTURES = '>> Perth is on the [river], is [size: Literal["small", "large"]] and has [bridges: int] bridges.'
RECORDS = """
```
import kedi
```
~Stop(name, minutes: Annotated[int, "From the start", `kedi.Constraints(ge=0)`])
~Route(stops: list[Stop], is_circular: bool)
>> The bus from Oban takes [route: Route].
= `route`
"""
CLAIMS = """
[found] = `[]`
> loop [town]: `["Oban", "Ely", "Oban"]`:
  > if: <town> is by the sea
    `found.append(town)`
  > else:
    `found.append("inland")`
= `found`
"""
SAMPLES = "[said] = `[]`\n> loop [i]: `range(3)`:\n  [r] << Pick one.\n> map:\n  `said.append(r)`\n= `said`"
# The rows are equally long, so that the figures do not depend on how rows are weighed.
ESTIMATE = asking("ward", "Ward <town> is called") + "\n= `repr(ward.estimate(map(str, range(100, 200)), sample=4))`"

CALLS = {
    "captures_direct": fragment(f"{CAPTURES}\n= `river, size, bridges`", adapter="direct"),
    "captures_pydantic": fragment(f"{CAPTURES}\n= `river, size, bridges`", adapter="pydantic"),
    "raw": fragment("[first] << Name a port.\n[second] << Name a port near <first>.\n= `first, second`"),
    "typed_question": fragment("[ports: list[str]] << Which ports face Mull?\n= `ports`"),
    "claims": fragment(CLAIMS),
    "samples": fragment(SAMPLES),
    "effort": fragment("> effort: low\n[a] << Think.\n> effort: max\n[b] << Think.\n= `a, b`"),
    "instructions": fragment("> system: Be brief.\n[a] << Explain.\n> system: Be kind.\n[b] << Explain.\n= `a, b`"),
    "settings": fragment('> settings:\n  seed: 7\n  timeout: 9\n  stop_sequences: `["."]`\n[r] << Count.\n= <r>'),
    "records": fragment(RECORDS),
    "history_with_tool_turns": fragment(f"{SHELF_TOOL}> history: enabled\n[a] << Look.\n[b] << Again.\n= `a, b`"),
    "custom_adapter_call": fragment("[a] << Call out.\n>> The echo is [b].\n= `a, b`", adapter=Relay()),
    "query_call": fragment(
        '= `sight_in("Tain"), sight_in("Tain"), sight_in("Tain", "winter")`', env={"sight_in": sight_in}
    ),
    "failure": refusal,
    "estimate": fragment(ESTIMATE),
}
RECORDED = JOBS | CALLS
