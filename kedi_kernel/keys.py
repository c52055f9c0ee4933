"""What `%kedi key` says before it asks: whose key it is, where to make one, and where it is kept."""

from __future__ import annotations

import difflib
import os
from typing import NamedTuple


class _Issuer(NamedTuple):
    name: str
    page: str
    address_variable: str = ""
    """When this is set, the key goes to that server instead."""


_GOOGLE = _Issuer("Google", "https://aistudio.google.com/apikey")
_ISSUERS = {
    "OPENAI_API_KEY": _Issuer("OpenAI", "https://platform.openai.com/api-keys", "OPENAI_BASE_URL"),
    "ANTHROPIC_API_KEY": _Issuer("Anthropic", "https://platform.claude.com/settings/keys", "ANTHROPIC_BASE_URL"),
    "GOOGLE_API_KEY": _GOOGLE,
    "GEMINI_API_KEY": _GOOGLE,
    "AZURE_OPENAI_API_KEY": _Issuer("Azure OpenAI", "https://portal.azure.com"),
    "AWS_BEARER_TOKEN_BEDROCK": _Issuer("Amazon Bedrock", "https://console.aws.amazon.com/bedrock"),
    "CO_API_KEY": _Issuer("Cohere", "https://dashboard.cohere.com/api-keys"),
    "DEEPSEEK_API_KEY": _Issuer("DeepSeek", "https://platform.deepseek.com/api_keys"),
    "GROQ_API_KEY": _Issuer("Groq", "https://console.groq.com/keys"),
    "HF_TOKEN": _Issuer("Hugging Face", "https://huggingface.co/settings/tokens"),
    "MISTRAL_API_KEY": _Issuer("Mistral", "https://console.mistral.ai/api-keys"),
    "OPENROUTER_API_KEY": _Issuer("OpenRouter", "https://openrouter.ai/settings/keys"),
    "XAI_API_KEY": _Issuer("xAI", "https://console.x.ai"),
}
KEY_VARIABLES = tuple(_ISSUERS)


def explanation(variable: str) -> str:
    return (
        f"{_whose(variable)}\n"
        "The key stays in this kernel's environment until it restarts, and is not saved in the notebook.\n"
        f"To keep it for good, put the line {variable}=... in a file named .env beside the notebook."
    )


def question(variable: str) -> str:
    """Some front ends show the input box far from the cell's output, so this names the provider too."""
    issuer = _ISSUERS.get(variable)
    return f"{issuer.name} key ({variable}):" if issuer and not _is_redirected(issuer) else f"{variable}:"


def _whose(variable: str) -> str:
    if (issuer := _ISSUERS.get(variable)) is None:
        # The shared ending would make every name look like every other.
        stems = {name.partition("_")[0]: name for name in reversed(_ISSUERS)}
        close = difflib.get_close_matches(variable.upper().partition("_")[0], stems, n=1, cutoff=0.8)
        guess = f" Did you mean {stems[close[0]]}?" if close else ""
        return f"Kedi does not know which provider reads {variable}.{guess}"
    if _is_redirected(issuer):
        usual = f"{issuer.name}'s own are made at {issuer.page}"
        return f"{variable} is the key for the server that {issuer.address_variable} names. {usual}"
    return f"{variable} is your key for {issuer.name}. Make one at {issuer.page}"


def _is_redirected(issuer: _Issuer) -> bool:
    return bool(issuer.address_variable and os.environ.get(issuer.address_variable))
