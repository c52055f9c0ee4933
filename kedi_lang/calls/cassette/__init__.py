"""Records calls and replays them. A `.map` journal is a private cassette. docs/cassettes.md gives the format."""

from kedi_lang.calls.cassette.errors import CassetteError, CassetteMissError
from kedi_lang.calls.cassette.store import Cassette
from kedi_lang.calls.cassette.takes import Samples, Take

__all__ = ["Cassette", "CassetteError", "CassetteMissError", "Samples", "Take"]
