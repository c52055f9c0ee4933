"""Every directive, declared once. The parser's checks, the runtime, completion and hover all read this table."""

from __future__ import annotations

from collections.abc import Mapping

from kedi_lang.model.backends import BACKENDS, CAPABILITY_NAMES, EFFORT_LEVELS, FRAMEWORK, HARNESS, backend_names
from kedi_lang.syntax.directive_keys import (
    BUDGET_KEYS,
    CONNECTION_KEYS,
    HISTORY_KEYS,
    HOOK_KEYS,
    MCP_KEYS,
    PACKAGE_KEYS,
    SETTINGS_KEYS,
    SKILLS_KEYS,
    TOOL_KEYS,
    WORKFLOW_KEYS,
)
from kedi_lang.syntax.literals import plain_value
from kedi_lang.syntax.shapes import DirectiveSpec, Key, Place, Shape, ValueKind, ValueRule
from kedi_lang.syntax.tool_mode_keys import ARTIFACTS_KEYS, CODEMODE_KEYS

__all__ = [
    "CONNECTION_KEYS",
    "DIRECTIVES",
    "DirectiveSpec",
    "Key",
    "Place",
    "Shape",
    "ValueKind",
    "ValueRule",
    "directives_at",
    "plain_value",
]

_CODE = frozenset({Place.TOP, Place.BRANCH, Place.PROCEDURE})
_STATE = _CODE | {Place.PROFILE}
_ADDING = _STATE | {Place.CAPABILITY}
_TOP = frozenset({Place.TOP})
_PROCEDURE = frozenset({Place.PROCEDURE})
_PROFILE = frozenset({Place.PROFILE})
_EVAL = frozenset({Place.EVAL})

_SWITCH = ValueRule(choices=("enabled", "disabled"))
_NAME = ValueRule(ValueKind.NAME, literal_only=True)
_SYSTEM_HELP = "Replaces the instructions of later calls. The text may also fill indented lines."

# fmt: off
_SPECS = (
    DirectiveSpec("show", Shape.LINE, _CODE, "> show: text", "Prints the text. Calls no model."),
    DirectiveSpec("if", Shape.BLOCK, _ADDING, "> if: `condition`:",
                  "Runs its body if a Python condition is True, or if the model finds a claim in plain text true."),
    DirectiveSpec("else", Shape.BLOCK, _ADDING, "> else:", "Runs its body if the > if: above it did not."),
    DirectiveSpec("loop", Shape.BLOCK, _CODE, "> loop [item]: `items`:",
                  "Runs its body for each item or, without [item], while a condition or claim holds."),
    DirectiveSpec("map", Shape.BLOCK, _CODE, "> map:",
                  "Runs once for each item of the loop above, in that item's scope, after the whole loop."),
    DirectiveSpec("import", Shape.MODULE, _TOP, "> import: folder/module",
                  "Binds what a module exports, or after a final colon only the names listed below."),
    DirectiveSpec("export", Shape.MODULE, _TOP, "> export: *",
                  "Offers every public name to importers, or without * the names listed below."),
    DirectiveSpec("package", Shape.VALUE_AND_ENTRIES, frozenset({Place.MANIFEST}), "> package: name:",
                  "Describes an installable package.", _NAME, PACKAGE_KEYS),

    DirectiveSpec("adapter", Shape.VALUE, _STATE, "> adapter: pydantic", "Selects the framework for later calls.",
                  ValueRule(choices=backend_names(FRAMEWORK))),
    DirectiveSpec("agent", Shape.VALUE_AND_ENTRIES, _STATE, "> agent: claude",
                  "Selects the agent harness for later calls. acp and a2a take their connection below.",
                  ValueRule(choices=backend_names(HARNESS)),
                  {name: key for backend in BACKENDS for name, key in CONNECTION_KEYS.get(backend, {}).items()}),
    DirectiveSpec("model", Shape.VALUE, _STATE, "> model: provider:name", "Selects the model for later calls.",
                  capability="model_override"),
    DirectiveSpec("fallback", Shape.VALUES, _STATE, "> fallback: provider:name",
                  "Names the models that take a request in turn when the one before is down or too busy. "
                  "Several go on indented lines, and `[]` empties the list.", capability="fallback"),
    DirectiveSpec("effort", Shape.VALUE, _STATE, "> effort: low", "Sets how much the model reasons.",
                  ValueRule(choices=EFFORT_LEVELS), capability="effort"),
    DirectiveSpec("system", Shape.TEXT, _ADDING, "> system: text", _SYSTEM_HELP),
    DirectiveSpec("instructions", Shape.TEXT, _ADDING, "> instructions: text", _SYSTEM_HELP),
    DirectiveSpec("settings", Shape.ENTRIES, _STATE, "> settings:",
                  "Merges options such as temperature into those of later calls.",
                  keys=SETTINGS_KEYS, capability="settings"),
    DirectiveSpec("requires", Shape.NAMES, _ADDING, "> requires: structured_output",
                  "Makes later calls fail before sending if the backend lacks a capability.",
                  ValueRule(ValueKind.NAME, tuple(sorted(CAPABILITY_NAMES)), literal_only=True)),
    DirectiveSpec("use", Shape.NAMES, _ADDING, "> use: name",
                  "Offers a procedure or Python function to the model as a tool, or applies a profile or capability.",
                  _NAME, capability="tool_registration"),
    DirectiveSpec("tool", Shape.ENTRIES, _PROCEDURE, "> tool:", "Describes its procedure as a tool.", keys=TOOL_KEYS),
    DirectiveSpec("mcp", Shape.ENTRIES, _ADDING, "> mcp:", "Offers the tools of one MCP server to the model.",
                  keys=MCP_KEYS, capability="mcp"),
    DirectiveSpec("approval", Shape.VALUE, _ADDING, "> approval: allow",
                  "Decides on tool calls that are not read-only: allow, deny or a `handler`.",
                  ValueRule(choices=("allow", "deny"))),
    DirectiveSpec("hooks", Shape.VALUE_OR_ENTRIES, _ADDING, "> hooks: enabled",
                  "Adds the functions listed below, which see prompts and tool calls and may edit or deny them. "
                  "disabled and enabled switch the earlier ones.", _SWITCH, HOOK_KEYS),
    DirectiveSpec("skills", Shape.VALUE_OR_ENTRIES, _STATE, "> skills: enabled",
                  "Lets the model list and read SKILL.md files.", _SWITCH, SKILLS_KEYS, "tool_registration"),
    DirectiveSpec("history", Shape.VALUE_OR_ENTRIES, _STATE, "> history: enabled",
                  "Sends the earlier turns along with each call.", _SWITCH, HISTORY_KEYS, "stateful_history"),
    DirectiveSpec("artifacts", Shape.VALUE_OR_ENTRIES, _STATE, "> artifacts: enabled",
                  "Stores large tool results, and gives the model a reference and tools to look inside.",
                  _SWITCH, ARTIFACTS_KEYS, "artifacts"),
    DirectiveSpec("codemode", Shape.VALUE_OR_ENTRIES, _STATE, "> codemode: enabled",
                  "Has the model call its tools from sandboxed code.", _SWITCH, CODEMODE_KEYS, "codemode"),
    DirectiveSpec("budget", Shape.ENTRIES, _STATE, "> budget:", "Caps the requests, tool runs, tokens or cost.",
                  keys=BUDGET_KEYS, capability="request_budget"),

    DirectiveSpec("profile", Shape.BLOCK, _TOP, "> profile: name:",
                  "Names a set of directives, for > use: to apply.", body=Place.PROFILE),
    DirectiveSpec("capability", Shape.BLOCK, _TOP, "> capability: name:",
                  "Names instructions and tools, for > use: to add to those in force.", body=Place.CAPABILITY),
    DirectiveSpec("defer", Shape.VALUE, frozenset({Place.CAPABILITY}), "> defer: true",
                  "Shows the model only this capability's name and description until it loads it.",
                  ValueRule(choices=("true", "false")), capability="deferred_tools"),
    DirectiveSpec("subagent", Shape.VALUE, _PROFILE | {Place.CAPABILITY}, "> subagent: child",
                  "Lets this profile hand tasks to another one.", _NAME, capability="subagents"),
    DirectiveSpec("max_agents", Shape.VALUE, _PROFILE, "> max_agents: 10", "Caps how many subagents may start.",
                  ValueRule(ValueKind.INTEGER, minimum=1, maximum=100)),
    DirectiveSpec("output", Shape.LINE, _PROFILE, "> output: Type",
                  "The type of this profile's result as a subagent.", capability="structured_output"),
    DirectiveSpec("workflow", Shape.VALUE_OR_ENTRIES, _PROFILE, "> workflow: delegate",
                  "How this profile runs its subagents.", WORKFLOW_KEYS["> mode"].value, WORKFLOW_KEYS),
    DirectiveSpec("task", Shape.BLOCK, _CODE, "> task [job]: child:",
                  "Starts a subagent on the template below.", capability="subagents", body=Place.TEMPLATE),
    DirectiveSpec("await", Shape.LINE, _CODE | {Place.GROUP}, "> await [result]: job",
                  "Waits for a task and may bind its result."),
    DirectiveSpec("task_group", Shape.BLOCK, _CODE, "> task_group:",
                  "Waits for several tasks, and takes each up as soon as it finishes.", body=Place.GROUP),
    DirectiveSpec("process", Shape.BLOCK, frozenset({Place.GROUP}), "> process:",
                  "Runs its body when the task of the > await above it has finished."),
    DirectiveSpec("send", Shape.BLOCK, _CODE, "> send: job:",
                  "Gives a task the text below, with its next request.", body=Place.TEMPLATE),
    DirectiveSpec("interrupt", Shape.BLOCK, _CODE, "> interrupt: job:",
                  "Stops what a task is doing, and has it go on with the text below.", body=Place.TEMPLATE),

    DirectiveSpec("case", Shape.BLOCK, frozenset({Place.TEST}), "> case: label:",
                  "One test, written in Python.", body=Place.CASE),
    DirectiveSpec("data", Shape.BLOCK, _EVAL, "> data: name:", "Returns rows to score or train on.", body=Place.RESULT),
    DirectiveSpec("test_data", Shape.BLOCK, _EVAL, "> test_data: name:",
                  "Returns held-out rows, which are scored instead of the data of that name.", body=Place.RESULT),
    DirectiveSpec("metric", Shape.BLOCK, _EVAL, "> metric: name(dataset):",
                  "Returns the score of one row.", body=Place.RESULT),
    DirectiveSpec("at_least", Shape.VALUE, _EVAL, "> at_least: 0.9", "Fails the suite below this mean score.",
                  ValueRule(ValueKind.NUMBER, literal_only=True)),
    DirectiveSpec("optimize", Shape.BLOCK, _PROCEDURE, "> optimize: name:",
                  "Marks the template below for prompt optimization.", body=Place.TEMPLATE),
    DirectiveSpec("evolve", Shape.BLOCK, _CODE, "> evolve: name:",
                  "Names the statements below as a group. They run as if it were not there."),
    DirectiveSpec("auto", Shape.VERBATIM, _PROCEDURE, "> auto:",
                  "Has a model write this procedure from the description below."),
)
# fmt: on

DIRECTIVES: Mapping[str, DirectiveSpec] = {spec.name: spec for spec in _SPECS}


def directives_at(place: Place) -> tuple[DirectiveSpec, ...]:
    return tuple(spec for spec in _SPECS if place in spec.places)
