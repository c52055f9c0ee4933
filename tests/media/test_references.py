"""What `<<x>>` attaches and what `<x>` refuses; history, size settings, stored answers and fetching."""

import gc
import http.server
import json
import threading
import weakref
from pathlib import Path

import dask
import dask.dataframe as dd
import pandas as pd
import polars as pl
import pytest

import kedi
from kedi.agent_adapter import PydanticAdapter
from kedi.errors import ConfigurationError, KediParseError
from kedi.media import Image, MediaError
from tests.support.media_files import FILES, attaching, encoded, picture
from tests.support.programs import calling, failure, run

HEAD = """```
import dataclasses, datetime, io, pathlib, PIL.Image, pydantic
```
> import: media
[leaf: Image] = `image("leaf.png")`
[blue: Any] = `PIL.Image.new("RGB", (4, 4), "blue")`
"""


@pytest.fixture(autouse=True)
def _direct(provider, monkeypatch):
    monkeypatch.setenv("KEDI_ADAPTER", "direct")


def sent(request):
    """The last message, with PICTURE for each."""
    content = request.body["messages"][-1]["content"]
    return content if isinstance(content, str) else "".join(part.get("text", "PICTURE") for part in content)


def element(kind, name, media_type, content):
    return f'<{kind} id="{name}" type="{media_type}">\n{content}\n</{kind}>\n'


def png(name):
    return element("image", name, "image/png", "PICTURE")


def data(name, text):
    return element("document", name, "application/json", text)


def text(name, content):
    return element("document", name, "text/plain", content)


@pytest.mark.parametrize(
    ("value", "mention", "attached"),
    [
        ('{"high": "06:10", "low": "12:25"}', "x", data("x", '{"high":"06:10","low":"12:25"}')),
        ('"a </document> & [b] é"', "x", text("x", "a </document> & [b] é")),
        ("{'c', 'a', 'b'}", "x", data("x", '["a","b","c"]')),
        ("[datetime.date(2030, 1, 2), float('nan'), {1: True}]", "x", data("x", '["2030-01-02",null,{"1":true}]')),
        ("7", "x", data("x", "7")),
        ("leaf", "x", png("x")),
        ("leaf.data", "x", png("x")),
        ("blue", "x", png("x")),
        ('Image.from_path("leaf.png", name="front")', "front", png("front")),
        ("[leaf, blue, leaf]", "x_1, x_2, x_1", png("x_1") + png("x_2")),
        (
            '{"photo": leaf, "pages": [leaf, blue]}',
            "x",
            data("x", '{"photo":"<image x_photo>","pages":["<image x_photo>","<image x_pages_2>"]}')
            + png("x_photo")
            + png("x_pages_2"),
        ),
        (
            'dataclasses.make_dataclass("Claim", ["cost", "photo"])(3, leaf)',
            "x",
            data("x", '{"cost":3,"photo":"<image x_photo>"}') + png("x_photo"),
        ),
        (
            'pydantic.create_model("Claim", cost=int, photo=(Image, pydantic.Field(exclude=True)))(cost=3, photo=leaf)',
            "x",
            data("x", '{"cost":3}'),
        ),
        ("{1: leaf, 2: blue}.values()", "x_1, x_2", png("x_1") + png("x_2")),
        ("__import__('pandas').Series([leaf, blue])", "x_1, x_2", png("x_1") + png("x_2")),
        ("__import__('numpy').array([leaf])", "x_1", png("x_1")),
        ("__import__('polars').Series([leaf], dtype=object)", "x_1", png("x_1")),
        (
            "__import__('pandas').DataFrame(dict(cost=[3], photo=[leaf]))",
            "x",
            data("x", '[{"cost":3,"photo":"<image x_1_photo>"}]') + png("x_1_photo"),
        ),
        ('type("Sheet", (), {"__kedi_reference__": lambda self: leaf})()', "x", png("x")),
    ],
)
def test_what_a_value_attaches(provider, value, mention, attached):
    run(f"{HEAD}[x: Any] = `{value}`\n[r] << See <<x>>.")
    assert sent(provider.requests[0]) == f"<attachments>\n{attached}</attachments>\nSee {mention}."


def test_ids_of_calls_repeats_records_and_clashes(provider):
    run(f"""{HEAD}
~Claim(note, photo: Image)
@twice(word):
  = <word><word>
[claim: Claim] = `Claim(note="dent", photo=leaf)`
[claim_photo] = other
[r] << <<twice(a)>> <<twice(b)>> <<twice(a)>> <<claim>> <<image(leaf.png)>> <<claim_photo>> <<twice(c)> x""")
    assert sent(provider.requests[0]).removeprefix("<attachments>\n").split("</attachments>\n") == [
        text("twice_result_1", "aa")
        + text("twice_result_2", "bb")
        + data("claim", '{"note":"dent","photo":"<image claim_photo>"}')
        + png("claim_photo")
        + text("claim_photo_2", "other"),
        "twice_result_1 twice_result_2 twice_result_1 claim claim_photo claim_photo_2 <cc x",
    ]


@pytest.mark.parametrize(
    "statement",
    [
        ">> <<leaf>> is a [kind].",
        "<<leaf>> is a [kind].",
        "[count: int] << Count <<leaf>>",
        "> if: <<leaf>> is green\n  = yes",
        "@f():\n  > optimize: look:\n    >> <<leaf>> is a [kind].\n  = <kind>\n= <f()>",
        "> adapter: pydantic\n> profile: child:\n  > system: Look.\n> profile: lead:\n  > subagent: child\n"
        "> use: lead\n> task [t]: child:\n  >> <<leaf>> is a [kind].\n> await: t",
    ],
)
def test_every_kind_of_prompt_takes_a_reference(provider, statement):
    run(HEAD + statement)
    assert sent(provider.requests[0]).startswith(f"<attachments>\n{png('leaf')}</attachments>\n")


def test_a_capture_that_is_under_way_can_be_attached_and_cited(provider):
    provider.script = lambda request: (
        {"n": {"quote": "six boats", "value": 6}} if request.schema else "I saw six boats."
    )
    cited = run("[log] << Report.\n>> <<log>> counts [n: Cited[int]].\n= `n`")
    assert (cited.value, cited.start, cited.end) == (6, 6, 15)


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        (">> <leaf> is a [kind].", "Write <<leaf>> to attach it"),
        (">> <blue> is a [kind].", "Write <<blue>> to attach it"),
        ("[raw: bytes] = `leaf.data`\n[r] << See <raw>", "raw is the bytes of a PNG file"),
        ("[all: list] = `[{'a': leaf}]`\n[r] << See <all>", "all holds media (Image)"),
        ("[all: Any] = `__import__('pandas').DataFrame({'a': [blue]})`\n[r] << See <all>", "all holds media"),
        ("[r] << See <`leaf`>", "attach it with <<name>>"),
        ("[r] << See <image(leaf.png)>", "attach it with <<name>>"),
        ("> system: Mind <leaf>\n[r] << See", "cannot be written as text"),
        ("[note] = A <leaf>", "cannot be written as text"),
        ("@f():\n  = <image(leaf.png)>\n= <f()>", "give its type and use backticks"),
        ("> show: <leaf>", "cannot be written as text"),
        ("[x: Any] = `None`\n[r] << See <<x>>", "x is None"),
        ("[x: Any] = `float('nan')`\n[r] << See <<x>>", "x is nan"),
        ("[x: Any] = `pathlib.Path('leaf.png')`\n[r] << See <<x>>", "x is a path"),
        ("[x: Any] = `io.BytesIO(leaf.data)`\n[r] << See <<x>>", "can be read only once"),
        ("[x] = `str(leaf)`\n[r] << See <<x>>", "x is only the label"),
        ("[x] = `str(blue)`\n[r] << See <<x>>", "x is only the label"),
        ("[x: Any] = `__import__('numpy').array([leaf])`\n[r] << See <x>", "x holds media"),
        ("[x: Any] = `b'II*' + bytes(9)`\n[r] << See <x>", "cannot be written as text"),
        ("[x: Any] = `{'fax': b'II*' + bytes(9)}`\n[r] << See <<x>>", "is a TIFF picture"),
        ("[x: Any] = `__import__('polars').DataFrame({'a': [leaf]})`\n[r] << See <<x>>", "dtype=pl.Object"),
        ("[r] << See <<input>>", "'input' is not defined"),
        ("[r] << See <<image>>", "Call it: <<image(...)>>"),
        ("[x: list] = `[]`\n`x.append(x)`\n[r] << See <<x>>", "x holds itself"),
        ("[x: Image] << Draw a leaf", "generating media is an upstream feature that is not supported"),
    ],
)
def test_what_cannot_be_sent_fails_before_any_call(provider, statement, said):
    assert said in str(failure(HEAD + statement))
    assert provider.requests == []


def test_a_bare_expression_shows_a_label(capsys):
    run(HEAD + "> show: `leaf`")
    assert capsys.readouterr().out.startswith("<image leaf.png · image/png · ")


def test_history_is_not_sent_the_same_attachment_again(provider):
    again = "[r] << See <<x>>\n"
    run(f"{HEAD}> history: enabled\n[x: Any] = `leaf`\n{again}{again}[x] := `blue`\n{again}[x] := `leaf`\n{again}")
    assert [sent(request).count("PICTURE") for request in provider.requests] == [1, 0, 1, 1]
    assert json.dumps(provider.requests[1].body).count(encoded("leaf.png")) == 1


def test_media_limit_is_checked_by_name_and_not_sent(provider):
    limit = setting("0.5KB")
    assert "x is 1 KB, past the media_limit of 512 B" in failure(attaching("deed.pdf", limit)).message
    kedi.configure(adapter=PydanticAdapter(media_limit=20))
    assert "media_limit of 20 B" in failure(attaching("leaf.png")).message
    assert provider.requests == []
    run(attaching("leaf.png", limit))
    run(f"{limit}\n[long] = `'a' * 1000`\n[r] << See <<long>>")
    assert ["limit" in json.dumps(request.body) for request in provider.requests] == [False, False]
    with pytest.raises(ConfigurationError, match="media_limit cannot be 'much'"):
        kedi.configure(settings={"media_limit": "much"})


def setting(value, key="media_limit"):
    return f"> settings:\n  {key}: {value}"


def test_the_context_is_checked_only_if_its_limit_is_set(provider):
    limit = setting(32768, "context_limit")

    def asking(size, head=limit):
        return f"{head}\n[long] = `'é' * {size // 2}`\n[r] << <long>"

    run(asking(300_000, ""))
    run(asking(11_468))
    assert "11,470 bytes, and a context_limit of 32,768 leaves room for 11,468" in failure(asking(11_470)).message
    Path("long.mp3").write_bytes(FILES["dawn.mp3"].ljust(12_000))
    head = f"> model: openai-chat:fake-audio\n{limit}"
    assert "12,000 of them media" in failure(attaching("long.mp3", head)).message
    assert len(provider.requests) == 2
    failure(setting(1000, "context_limit"), kind=KediParseError)


LOOK = "> import: media\n@look(photo: Image):\n  >> <<photo>> shows [thing].\n  = <thing>\n"


@pytest.mark.parametrize("shelf", ["cassette", "cassette of a job", "store"])
def test_kept_answers_go_by_content_and_hold_no_bytes(provider, tmp_path, monkeypatch, shelf):
    monkeypatch.setenv("KEDI_HOME", str(tmp_path / "home"))
    provider.script = lambda request: {"thing": f"thing {len(provider.requests)}"}
    asking = LOOK + ("= `look.map([image('{}')])[0]`" if shelf != "cassette" else "= `look(image('{}'))`")
    if shelf != "store":
        kedi.configure(cassette=tmp_path / "home" / "calls.jsonl")
    Path("copy.png").write_bytes(FILES["leaf.png"])
    assert run(asking.format("leaf.png")) == "thing 1"
    with kedi.context(**{} if shelf == "store" else {"cassette_mode": "replay"}):
        assert run(asking.format("copy.png")) == "thing 1"
    Path("leaf.png").write_bytes(picture("blue"))
    assert run(asking.format("leaf.png")) == "thing 2"
    kept = b"".join(file.read_bytes() for file in (tmp_path / "home").rglob("*") if file.is_file())
    assert b"thing 2" in kept
    assert FILES["leaf.png"] not in kept and encoded("leaf.png").encode() not in kept


def test_a_cassette_of_the_first_version_with_attachments_replays(provider):
    kedi.configure(cassette=Path(__file__).with_name("attachments_version_1.jsonl"), cassette_mode="replay")
    program = (
        "> import: media\n[tides: dict] = `{'high': 6}`\n>> <<tides>> and <<audio(dawn.mp3)>> tell of [bird].\n= <bird>"
    )
    assert run("> model: openai-chat:fake-audio\n" + program) == "curlew"
    assert provider.requests == []


def test_a_deferred_picture_is_made_only_to_be_sent_and_is_not_kept(provider, session, monkeypatch):
    made, copies, load = [], [], Image.loaded
    monkeypatch.setattr(Image, "loaded", lambda self: (copy := load(self), copies.append(weakref.ref(copy)))[0])

    def make():
        made.append(1)
        return FILES["leaf.png"]

    rows = [Image.deferred(make, "image/png", f"sheet {number}") for number in range(5)]
    look = session.execute(LOOK + "= `look`")
    look.map(rows)
    assert len(made) == len(provider.requests) == 5
    if any(copy() for copy in copies):
        gc.collect()
    assert [copy() for copy in copies] == [None] * 5
    look.map(rows[:3])
    assert len(made) == len(provider.requests) == 5


def pictures_in(request):
    parts = [part for turn in request.body["messages"] if isinstance(turn["content"], list) for part in turn["content"]]
    return [part["image_url"]["url"] for part in parts if "image_url" in part]


def coloured(*colours):
    return [Image.from_bytes(picture(colour)) for colour in colours]


def test_examples_bring_a_picture_of_each_label_and_never_the_one_in_question(provider):
    kedi.configure(embedder=lambda texts: pytest.fail("A label was embedded."))
    red, pink, blue, green = coloured("red", "pink", "blue", "green")
    with kedi.interactive() as session:
        taught = session.execute(LOOK + "= `look`").with_examples([red, pink, blue], ["warm", "warm", "cold"], k=2)
        taught(green), taught(Image.from_path("leaf.png"))
    assert list(map(pictures_in, provider.requests)) == [[blue.uri, red.uri, green.uri], [pink.uri, blue.uri, red.uri]]


def test_a_result_that_is_a_picture_stays_one_in_a_table(session):
    program = "> import: media\n~Shot(photo: Image)\n@one(path) -> Image:\n  = `image(path)`\n"
    one, shots = session.execute(program + "@shots(path) -> list[Shot]:\n  = `[Shot(one(path))]`\n= `one, shots`")
    leaf = Image.from_path("leaf.png")
    for paths in (pd.Series(["leaf.png"]), pl.Series(["leaf.png"])):
        assert list(one.map(paths)) == list(shots.map(paths, explode=True)["photo"]) == [leaf]
        assert shots.map(paths)[0][0].photo == leaf


def test_pictures_that_dask_made_text_of_are_refused(provider, session):
    look, photos = session.execute(LOOK + "= `look`"), pd.DataFrame({"photo": coloured("red")})
    for job in (look.map, look.estimate):
        for rows in (photos, photos["photo"]):
            with pytest.raises(ConfigurationError, match="media or pages in photo into text"):
                job(dd.from_pandas(rows))
    with dask.config.set({"dataframe.convert-string": False}):
        look.map(dd.from_pandas(photos)).compute(scheduler="sync")
    assert list(map(pictures_in, provider.requests)) == [[photos["photo"][0].uri]]


def test_a_tools_table_brings_its_pictures(provider, session):
    provider.script, (red,) = calling(("album", {})), coloured("red")
    head = "> adapter: pydantic\n```\nheld = []\n```\n@album() -> Any:\n  = `held[0]`\n"
    session.execute(head + "= `held`").append(pd.DataFrame({"photo": [red]}))
    session.execute("> approval: allow\n> use: album\n[r] << Look\n= <r>")
    assert pictures_in(provider.requests[-1]) == [red.uri]


class _Files(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(name := self.path[1:].partition("?")[0])
        body = {**FILES, "login.pdf": b"<html>Sign in"}.get(name, b"")
        self.send_response(302 if name == "moved.pdf" else 200 if body else 404)
        self.send_header("Location", f"http://127.0.0.1:{self.server.server_port}/deed.pdf")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(only_loopback_names):
    with http.server.HTTPServer(("127.0.0.1", 0), _Files) as server:
        server.paths, server.url = [], f"http://files.test:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_private_address_is_never_fetched(provider, site):
    for url in (site.url, f"http://127.0.0.1:{site.server_port}"):
        error = failure(attaching(f"{url}/deed.pdf?signature=private-words"), kind=MediaError)
        assert (
            error.message
            == f"cannot fetch {url}/deed.pdf: Access to private/internal IP address (127.0.0.1) is blocked"
        )
    assert site.paths == provider.requests == []


def test_a_redirect_is_checked_like_the_first_address(provider, site, monkeypatch):
    verdicts = iter([False, True])
    monkeypatch.setattr("pydantic_ai._ssrf.is_private_ip", lambda address: next(verdicts))
    assert "is blocked" in failure(attaching(f"{site.url}/moved.pdf")).message
    assert (site.paths, provider.requests) == (["moved.pdf"], [])


def test_a_url_is_fetched_for_a_model_that_takes_none(provider, site, monkeypatch):
    monkeypatch.setattr("pydantic_ai._ssrf.is_private_ip", lambda address: address != "127.0.0.1")
    run(attaching(f"{site.url}/moved.pdf"))
    assert provider.requests.pop().body["messages"][0]["content"][1]["file"]["file_data"].endswith(encoded("deed.pdf"))
    run(attaching(f"{site.url}/notes.md"))
    assert element("document", "x", "text/markdown", "# Tides\nHigh at six.") in sent(provider.requests.pop())
    assert "HTTP 404" in failure(attaching(f"{site.url}/gone.pdf")).message
    assert "login.pdf · application/pdf> is not a PDF" in failure(attaching(f"{site.url}/login.pdf")).message
    monkeypatch.setattr("kedi_lang.calls.fetching.MAX_MEDIA_BYTES", 100)
    assert "maximum size" in failure(attaching(f"{site.url}/deed.pdf")).message
    assert provider.requests == []


def test_outside_a_prompt_a_call_stands_between_plain_angle_brackets():
    assert run("@tag(name):\n  = <name>\n[opening] = <<tag(b)>>\n= <opening>, <<tag(i)>>") == "<b>, <i>"
