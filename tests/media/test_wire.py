"""Each framework and kind of media: the right part on the wire, or an error before any request."""

import json

import pytest

import kedi
from kedi.agent_adapter import AdapterCapabilities, LangChainAdapter
from kedi_lang.model.call_errors import UnreadableMediaError
from tests.support.fake_provider import KEY, HttpError, UseTools
from tests.support.media_files import FILES, attaching, encoded
from tests.support.native_apis import NativeApis, answering
from tests.support.programs import calling, failure, run

PNG_URI, PDF_URI = f"data:image/png;base64,{encoded('leaf.png')}", f"data:application/pdf;base64,{encoded('deed.pdf')}"
CHAT = {
    "leaf.png": {"type": "image_url", "image_url": {"url": PNG_URI}},
    "deed.pdf": {"type": "file", "file": {"file_data": PDF_URI}},
}
HEARING = {
    f"dawn.{kind}": {"type": "input_audio", "input_audio": {"data": encoded(f"dawn.{kind}"), "format": kind}}
    for kind in ("wav", "mp3")
}
RESPONSES = {
    "leaf.png": {"type": "input_image", "image_url": PNG_URI},
    "deed.pdf": {"type": "input_file", "file_data": PDF_URI},
}
CLAUDE = {
    name: {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": encoded(name)}}
    for name, kind, media_type in (("leaf.png", "image", "image/png"), ("deed.pdf", "document", "application/pdf"))
}
TYPES = dict(
    zip(FILES, ("image/png", "application/pdf", "audio/wav", "audio/mpeg", "audio/flac", "video/mp4"), strict=False)
)
GEMINI = {name: {"inlineData": {"mimeType": media_type, "data": encoded(name)}} for name, media_type in TYPES.items()}
BEDROCK = {
    name: {kind: {"format": name[-3:], "source": {"bytes": encoded(name)}}}
    for name, kind in (("leaf.png", "image"), ("deed.pdf", "document"))
}
NOVA = BEDROCK | {"tide.mp4": {"video": {"format": "mp4", "source": {"bytes": encoded("tide.mp4")}}}}

OPENAI_ROUTES = [
    *((adapter, "openai-chat:fake", CHAT) for adapter in ("pydantic", "direct", "langchain")),
    *((adapter, "openai-chat:gpt-audio-1.5", HEARING) for adapter in ("pydantic", "direct", "langchain")),
    ("dspy", "openai-chat:gpt-audio-1.5", {"leaf.png": CHAT["leaf.png"]}),
    ("pydantic", "openai:fake", RESPONSES),
]
OTHER_ROUTES = [
    ("pydantic", "anthropic:claude-haiku-4-5", CLAUDE),
    ("dspy", "anthropic:claude-haiku-4-5", CLAUDE),
    ("pydantic", "google:gemini-flash-latest", GEMINI),
    ("dspy", "google:gemini-flash-latest", GEMINI),
    ("pydantic", "bedrock:us.amazon.nova-lite-v1:0", NOVA),
    ("pydantic", "bedrock:us.meta.llama4-scout-17b-instruct-v1:0", BEDROCK),
]


@pytest.fixture
def apis(monkeypatch, tmp_path):
    with NativeApis(answering("seen")) as fake:
        no_files = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), str(tmp_path / "none"))
        for name, value in (fake.env | no_files | {"GEMINI_API_KEY": KEY}).items():
            monkeypatch.setenv(name, value)
        yield fake


def content_of(request):
    last = next(request.body[key] for key in ("messages", "input", "contents") if key in request.body)[-1]
    return last.get("content") or last["parts"]


def part_of(found, wanted):
    """As much of `found` as `wanted` names. Google's SDK writes its own base64 and either spelling of a key."""
    if not isinstance(wanted, dict):
        return found.replace("-", "+").replace("_", "/") if len(found) > 40 else found
    found = {key.replace("mime_type", "mimeType"): value for key, value in found.items()}
    return {key: part_of(found[key], value) for key, value in wanted.items() if key in found}


def check_route(server, session, adapter, model, parts):
    head = f"> adapter: {adapter}\n> model: {model}"
    for name in TYPES:
        server.requests.clear()
        if name in parts:
            session.execute(attaching(name, head))
            before, native, after = content_of(server.requests[0])
            kind = "document" if name.endswith("pdf") else TYPES[name].partition("/")[0]
            assert before["text"] == f'<attachments>\n<{kind} id="x" type="{TYPES[name]}">\n'
            assert part_of(native, parts[name]) == parts[name]
            assert after["text"] == f"\n</{kind}>\n</attachments>\nList x"
            assert name not in json.dumps(server.requests[0].body)
        elif not (parts is HEARING and name in CHAT):
            with pytest.raises(UnreadableMediaError, match=f"{model} cannot read x, which is {TYPES[name]}"):
                session.execute(attaching(name, head))
            assert server.requests == []
    session.execute(attaching("notes.md", head))
    written = '<attachments>\n<document id="x" type="text/markdown">\n# Tides\nHigh at six.\n</document>\n'
    content = content_of(server.requests[-1])
    assert (content if isinstance(content, str) else content[0]["text"]) == f"{written}</attachments>\nList x"


def named(value):
    return value if isinstance(value, str) else ""


@pytest.mark.parametrize(("adapter", "model", "parts"), OPENAI_ROUTES, ids=named)
def test_openai(provider, session, adapter, model, parts):
    check_route(provider, session, adapter, model, parts)


@pytest.mark.parametrize(("adapter", "model", "parts"), OTHER_ROUTES, ids=named)
def test_other_providers(apis, session, adapter, model, parts):
    check_route(apis, session, adapter, model, parts)


def test_audio_on_the_responses_api_names_the_other_prefix(provider):
    assert "openai-chat:" in failure(attaching("dawn.wav", "> model: openai:gpt-audio-1.5")).hint
    assert provider.requests == []


def test_a_langchain_profile_is_obeyed(provider):
    from langchain_openai import ChatOpenAI

    blind = ChatOpenAI(model="fake", max_retries=0, profile={"image_inputs": False, "pdf_inputs": True})
    kedi.configure(adapter=LangChainAdapter(blind))
    assert "image_inputs" in failure(attaching("leaf.png"), kind=UnreadableMediaError).hint
    assert provider.requests == []
    run(attaching("deed.pdf"))
    assert content_of(provider.requests[0])[1]["file"]["file_data"] == PDF_URI


def test_a_custom_adapter_gets_text_documents_and_no_media():
    class Echo:
        shortname, kind, capabilities = "echo", "agent-framework", AdapterCapabilities()

        def invoke_sync(self, prompt, instructions):
            return prompt

    kedi.configure(adapter=Echo())
    assert "High at six." in run(attaching("notes.md"))
    assert "the echo adapter cannot read x" in failure(attaching("leaf.png")).message


def test_video_options_go_to_gemini_alone(apis):
    clip = '> import: media\n[v: Video] = `video("tide.mp4", start=5, end=7.5, fps=2, resolution={})`\n[r] << See <<v>>'
    run("> model: google:gemini-3-flash-preview\n" + clip.format("'low'"))
    sent = json.dumps(content_of(apis.requests.pop())[1]).lower().replace("_", "")
    assert all(fact in sent for fact in ('"startoffset": "5.0s"', '"endoffset": "7.5s"', '"fps": 2', "resolutionlow"))
    assert "Gemini 3" in failure("> model: google:gemini-2.5-flash\n" + clip.format("'low'")).hint
    assert "start, end, fps" in failure("> model: bedrock:us.amazon.nova-lite-v1:0\n" + clip.format(None)).message
    assert apis.requests == []


@pytest.mark.parametrize(
    ("head", "function", "url"),
    [
        ("> model: anthropic:claude-haiku-4-5", "image", "https://example.invalid/leaf.png"),
        ("> model: anthropic:claude-haiku-4-5", "document", "https://example.invalid/deed.pdf"),
        ("> model: google:gemini-flash-latest", "video", "https://youtu.be/none"),
        ("> model: bedrock:us.amazon.nova-lite-v1:0", "video", "s3://bucket/tide.mp4"),
    ],
)
def test_a_url_is_passed_to_a_model_that_takes_it(apis, only_loopback_names, head, function, url):
    run(f"> import: media\n{head}\n[r] << See <<{function}({url})>>")
    assert url in json.dumps(content_of(apis.requests[0])[1])
    assert only_loopback_names == []


@pytest.mark.parametrize("adapter", ["pydantic", "direct", "langchain", "dspy"])
def test_the_url_of_a_picture_is_passed_to_openai(provider, only_loopback_names, adapter):
    run(attaching(url := "https://example.invalid/leaf.png", f"> adapter: {adapter}"))
    assert content_of(provider.requests[0])[1]["image_url"]["url"] == url
    assert "never fetches" in failure(attaching("gs://bucket/leaf.png", f"> adapter: {adapter}")).message
    assert only_loopback_names == []


def test_an_uploaded_file_goes_by_its_id(provider, session):
    session.execute("```\nimport pydantic_ai\n```")
    session.execute("[up: Any] = `pydantic_ai.UploadedFile('file-1', 'openai', media_type='application/pdf')`")
    session.execute("[r] << Read <<up>>")
    assert content_of(provider.requests[0])[1]["file"] == {"file_id": "file-1"}
    with pytest.raises(UnreadableMediaError, match="a file at openai"):
        session.execute("> adapter: direct\n[r] << Read <<up>>")


def test_a_backup_is_checked_for_what_it_reads(provider):
    def down(request):
        raise HttpError(503)

    provider.script = down
    head = "> model: openai-chat:gpt-audio-1.5\n> fallback: openai-chat:deaf\n> settings:\n  request_retries: 0"
    assert "openai-chat:deaf cannot read x" in failure(attaching("dawn.wav", head)).message
    assert len(provider.requests) == 1


SNAP = (
    '> import: media\n@snap() -> Image:\n  = `image("leaf.png")`\n> use: snap\n> approval: allow\n[r] << Look.\n= <r>'
)


@pytest.mark.parametrize("adapter", ["pydantic", "langchain", "dspy"])
def test_a_tools_picture_follows_the_results_of_its_turn(provider, adapter):
    provider.script = lambda request: "seen" if request.tool_results else UseTools(("snap", {}), ("snap", {}))
    assert run(f"> adapter: {adapter}\n{SNAP}") == "seen"
    last = provider.requests[-1]
    assert [message["role"] for message in last.messages[-3:]] == ["tool", "tool", "user"]
    assert [f"<image snap_result_{n}>" in text for n, text in enumerate(last.tool_results, 1)] == [True, True]
    assert [part["image_url"]["url"] for part in content_of(last) if "image_url" in part] == [PNG_URI] * 2


def test_a_tools_picture_is_in_its_result_where_the_api_has_room(provider):
    provider.script = lambda request: "seen" if request.tool_results else UseTools(("snap", {}))
    run(f"> model: openai:fake\n{SNAP}")
    label, native = provider.requests[-1].tool_results[0]
    assert (label["text"], native["image_url"]) == ("<image snap_result_1>", PNG_URI)


def test_media_in_a_tools_record_are_named_by_their_path_and_measured(provider):
    provider.script = calling(("snap", {}))
    program = SNAP.replace("-> Image", "-> dict").replace('`image("leaf.png")`', '`{"front": image("leaf.png")}`')
    assert run("> adapter: langchain\n" + program) == '{"front":"<image snap_result_1_front>"}'
    assert "snap_result_1_front is " in failure("> settings:\n  media_limit: 20\n" + program).message
