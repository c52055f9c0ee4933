"""Each harness and kind of media: the right part on the wire, or an error before any prompt is sent."""

import json

import pytest

from kedi_lang.model.call_errors import UnreadableMediaError
from tests.support.a2a_servers import PlainAgent
from tests.support.fake_agent_apis import Use
from tests.support.harnesses import ACP_COMMAND
from tests.support.media_files import FILES, attaching, encoded, write_files
from tests.support.programs import failure, in_turn, run

TOGETHER = """
> import: media
[all: list] = `[Media.coerce(name) for name in {names}]`
@snap() -> Image:
  = `image("leaf.png")`
> use: snap
> approval: allow
[r] << List <<all>>
"""


@pytest.fixture(autouse=True)
def _among_files(api, tmp_path):
    write_files(tmp_path)


@pytest.mark.parametrize(
    ("agent", "parts"),
    [
        (
            "claude",
            {
                "leaf.png": {"type": "base64", "media_type": "image/png", "data": encoded("leaf.png")},
                "deed.pdf": {"type": "base64", "media_type": "application/pdf", "data": encoded("deed.pdf")},
            },
        ),
        ("codex", {"leaf.png": f"data:image/png;base64,{encoded('leaf.png')}"}),
    ],
)
def test_coding_agents(api, agent, parts):
    for name in FILES.keys() - {*parts, "notes.md"}:
        assert f"{agent} cannot read x" in failure(attaching(name, f"> agent: {agent}")).message
    assert api.requests == []
    api.script = in_turn(Use("snap", {}), "seen")
    run(f"> agent: {agent}" + TOGETHER.format(names=[*parts, "notes.md"]))
    first, last = api.requests[0], api.requests[-1]
    turns = first.body["messages" if first.is_claude else "input"]
    blocks = [block for turn in turns if isinstance(turn.get("content"), list) for block in turn["content"]]
    assert [native for block in blocks if (native := block.get("source") or block.get("image_url"))] == [
        *parts.values()
    ]
    assert "High at six." in first.text
    assert "tools can give this agent only text" in last.tool_results[0]


def test_acp_goes_by_the_agents_capabilities(session):
    def head(*capabilities):
        return f"> agent: acp:\n    command: `{[*ACP_COMMAND, *capabilities]!r}`"

    def sent(name):
        return json.loads(session.execute(attaching(name)))

    session.execute(head("image", "audio", "embedded_context"))
    assert sent("leaf.png")[1] == {"type": "image", "mimeType": "image/png", "data": encoded("leaf.png")}
    assert sent("dawn.wav")[1] == {"type": "audio", "mimeType": "audio/wav", "data": encoded("dawn.wav")}
    for name, media_type in (("deed.pdf", "application/pdf"), ("tide.mp4", "video/mp4")):
        assert sent(name)[1]["resource"].items() >= {"mimeType": media_type, "blob": encoded(name)}.items()
    session.execute(head())
    for name, lack in {"leaf.png": "image", "dawn.wav": "audio", "deed.pdf": "embeddedContext"}.items():
        with pytest.raises(UnreadableMediaError, match=f"promptCapabilities lack {lack}"):
            sent(name)
    assert "High at six." in sent("notes.md")[0]["text"]
    assert session.execute("[r] << Report.\n= <r>").split()[1:] == ["initialize", "new", "close", "new"]


def test_a2a_goes_by_the_agents_card(session):
    with PlainAgent(default_input_modes=["text/plain", "image/*", "application/pdf"]) as agent:
        session.execute(f"> agent: a2a:\n    endpoint: {agent.url}\n    poll_interval: 0.01")
        for name in ("dawn.wav", "tide.mp4"):
            with pytest.raises(UnreadableMediaError, match=r"card lists text/plain, image/\*"):
                session.execute(attaching(name))
        assert agent.received == []
        for name, media_type in (("leaf.png", "image/png"), ("deed.pdf", "application/pdf")):
            session.execute(attaching(name))
            _, native, _ = agent.received[-1].message.parts
            assert (native.raw, native.media_type, native.filename) == (FILES[name], media_type, "")
        assert "High at six." in session.execute(attaching("notes.md"))
