"""What a released version recorded still replays, and is still recorded under the same identities."""

import json
import shutil
from pathlib import Path

import pytest

import kedi
from tests.released.programs import RECORDED, REFUSED_WORD, counting, stored

CASSETTES = stored("cassettes")
REPLAYS = [
    pytest.param(*case.values, mode, id=f"{case.id}-{mode}")
    for case in CASSETTES
    for mode in ("replay", "auto")
    # In auto mode a recorded failure is tried again.
    if (case.values[1], mode) != ("failure", "auto")
]


def identities_in(cassette):
    # What follows the last line end is empty or torn.
    entries = map(json.loads, cassette.read_bytes().split(b"\n")[:-1])
    return {entry["id"]: (entry["kedi_cassette"], entry["request"]) for entry in entries}


@pytest.mark.parametrize(("release", "name", "expected", "mode"), REPLAYS)
def test_a_cassette_replays_with_no_request_and_is_left_unchanged(release, name, expected, mode, provider, tmp_path):
    original = release / "cassettes" / f"{name}.jsonl"
    cassette = Path(shutil.copy(original, tmp_path))
    kedi.configure(cassette=cassette, cassette_mode=mode)
    assert RECORDED[name]() == expected
    assert provider.requests == []
    assert cassette.read_bytes() == original.read_bytes()


@pytest.mark.parametrize(("release", "name", "_"), CASSETTES)
def test_recording_afresh_gives_the_same_identities(release, name, _, provider, tmp_path):
    # The same answers as then, because they are part of later prompts and histories.
    provider.script = counting("old", refused=REFUSED_WORD)
    kedi.configure(cassette=tmp_path / "calls.jsonl")
    RECORDED[name]()
    assert identities_in(tmp_path / "calls.jsonl") == identities_in(release / "cassettes" / f"{name}.jsonl")
