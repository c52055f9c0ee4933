"""The words that need no declaration, with the help that an editor shows for them."""

from __future__ import annotations

from kedi_lang.analysis.symbols import Symbol, SymbolKind
from kedi_lang.model.backends import BACKENDS
from kedi_lang.syntax.directives import DirectiveSpec, Key, ValueKind, ValueRule

_TYPES = {
    "str": "Text.",
    "int": "A whole number. A bool is not one.",
    "float": "A number. An int passes too.",
    "bool": "True or False.",
    "bytes": "Binary data.",
    "None": "No value.",
    "Any": "Any value, unchecked.",
    "object": "Any value, unchecked.",
    "list[T]": "A list, with each item checked.",
    "set[T]": "A set, with each item checked.",
    "dict[K, V]": "A dict, with each key and value checked.",
    "tuple[A, B]": "A tuple, with each item checked.",
    "Sequence[T]": "A list, a tuple or another sequence.",
    "Mapping[K, V]": "A dict or another mapping.",
    "Union[A, B]": "One of several types. A | B says the same.",
    "Optional[T]": "T or None.",
    'Literal["a", "b"]': "Exactly one of the listed values.",
    'Annotated[T, "description"]': "T with a description for the model, or with constraints in backticks.",
    "datetime": "A date with a time of day.",
    "date": "A calendar date.",
    "time": "A time of day.",
    "timedelta": "A length of time.",
    "Email": "A str that is an email address.",
    "HttpUrl": "A str that is an http or https URL.",
    "FileUrl": "A str that is a file URL.",
    "Regex": "A str that is a regular expression.",
    "Cited[T]": "A T with its evidence: value, quote, and the quote's start and end in the substituted text.",
}
BUILT_IN_TYPES = {
    (name := usage.partition("[")[0]): Symbol(name, SymbolKind.TYPE, usage, doc) for usage, doc in _TYPES.items()
}
ARGUMENTS = Symbol("args", SymbolKind.VALUE, "args", "The options after the program's file: --top-k 3 is args.top_k.")
SUITES = {
    "test": Symbol("test: ", SymbolKind.KEYWORD, "@test: procedure:", "Holds the > case: blocks of a procedure."),
    "eval": Symbol("eval: ", SymbolKind.KEYWORD, "@eval: procedure:", "Scores a procedure over rows of data."),
}

_MODELS = {
    "local:": "A model that runs in this process: a .gguf file or a hub repository.",
    "local:HuggingFaceTB/SmolLM2-1.7B-Instruct": "The default embedded model.",
    "local:HuggingFaceTB/SmolLM2-360M-Instruct": "A smaller and faster embedded model.",
    "openai:": "OpenAI, through its Responses API.",
    "openai-chat:": "Any Chat Completions endpoint. OPENAI_BASE_URL says where.",
}
_PROVIDERS = ("anthropic", "bedrock", "cohere", "google", "groq", "huggingface", "mistral", "openrouter", "xai")
MODELS = (
    *(Symbol(name, SymbolKind.KEYWORD, doc=doc) for name, doc in _MODELS.items()),
    *(Symbol(f"{name}:", SymbolKind.KEYWORD, doc=f"Needs the {name} extra.") for name in _PROVIDERS),
)


def directive_symbol(spec: DirectiveSpec, *, as_typed: bool = False) -> Symbol:
    """`as_typed` names it with the mark that has to follow."""
    takes_value = not spec.usage.endswith(f"{spec.name}:")
    mark = " " if spec.name in ("loop", "task", "await") else ": " if takes_value else ":"
    doc = spec.help + _choices(spec.value)
    return Symbol(spec.name + mark * as_typed, SymbolKind.KEYWORD, spec.usage, doc)


def key_symbol(key: Key, *, as_typed: bool = False) -> Symbol:
    mark = ":" if key.value.kind in (ValueKind.LINES, ValueKind.ENTRIES) else ": "
    signature = f"{key.name}: {key.value.kind.value}"
    return Symbol(key.name + mark * as_typed, SymbolKind.FIELD, signature, key.help + _choices(key.value))


def value_symbols(rule: ValueRule) -> list[Symbol]:
    words = ("true", "false") if rule.kind is ValueKind.BOOLEAN else rule.choices
    return [Symbol(word, SymbolKind.KEYWORD, word, _about(word)) for word in words]


def _choices(rule: ValueRule) -> str:
    return f"\n\nOne of: {', '.join(rule.choices)}." if rule.choices else ""


def _about(word: str) -> str:
    if word in BACKENDS:
        return f"Capabilities: {', '.join(sorted(BACKENDS[word].capabilities))}."
    able = [name for name, facts in BACKENDS.items() if word in facts.capabilities]
    return f"Met by {', '.join(able)}." if able else ""
