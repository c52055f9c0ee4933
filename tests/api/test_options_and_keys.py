"""What the Python API refuses, and what tells two cached calls apart."""

import dataclasses
import threading

import pytest

import kedi
from kedi.agent_adapter import AdapterCapabilities, PydanticAdapter
from kedi.errors import KediNameError


def ask(thing=None):
    """kedi
    [said] << Speak.
    = `said`
    """


@pytest.mark.parametrize(
    "options", [{"tools": ask}, {"env": 3}, {"settings": [1]}, {"mcp_servers": 1}, {"cassette": 3}, {"retries": "2"}]
)
def test_an_option_of_the_wrong_shape_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} cannot be"):
        kedi.configure(**options)


def test_a_misused_decorator_says_how_to_use_it():
    with pytest.raises(ValueError, match="Name the program"):
        kedi.bind(ask)
    with pytest.raises(ValueError, match="above a def"):
        kedi.query("openai:gpt-4o-mini")


def test_assigning_to_a_configured_value_says_to_declare_it():
    with kedi.interactive(env={"depth": 1}) as session, pytest.raises(KediNameError, match="Declare it first"):
        session.execute("[depth] := 2")


def test_a_decorators_adapter_is_not_given_the_environments_model(provider):
    class Echo:
        kind, shortname, capabilities = "agent-framework", "echo", AdapterCapabilities()

        def invoke_sync(self, *, prompt, **_):
            return prompt

    assert kedi.query(adapter=Echo())(ask)() == "Speak."
    kedi.query(adapter=PydanticAdapter("openai-chat:own"))(ask)()
    kedi.query(adapter=PydanticAdapter())(ask)()
    assert [request.body["model"] for request in provider.requests] == ["own", "fake"]


def test_a_tab_inside_a_docstring_line_stays_a_tab():
    @kedi.query
    def cells(line):
        """kedi
        = `line.split("\t")`
        """

    assert cells("a\tb") == ["a", "b"]


@dataclasses.dataclass
class Port:
    shortname: str


class Guarded:
    def __init__(self, shortname):
        self.shortname, self.lock, self.itself = shortname, threading.Lock(), self

    def look(self):
        return self.shortname


@pytest.mark.parametrize("kind", [Port, Guarded])
def test_an_argument_changed_in_place_misses_the_cache(provider, kind):
    cached, thing = kedi.query(cache=True)(ask), kind("Kiel")
    cached(thing), cached(thing)
    assert len(provider.requests) == 1
    thing.shortname = "Oslo"
    cached(thing)
    assert len(provider.requests) == 2


def test_bound_methods_and_cycles_hit_the_cache(provider):
    cached, thing, ring = kedi.query(cache=True)(ask), Guarded("Kiel"), []
    ring.append(ring)
    cached([thing.look, ring]), cached([thing.look, ring])
    assert len(provider.requests) == 1


def test_a_tool_whose_name_has_a_dash_is_used_by_its_functions_name(provider):
    @kedi.tool(name="look-up")
    def look_up(word: str):
        return word

    @kedi.query(tools=[look_up])
    def define():
        """kedi
        > use: look_up
        >> Define berth.
        """

    define()
    assert list(provider.requests[0].tools) == ["look-up"]
