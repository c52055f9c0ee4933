"""`kedi a2a serve`: offers one exported profile to other programs."""

from __future__ import annotations

import argparse
import logging
import os
import re
import socket
import sys
from contextlib import closing
from dataclasses import fields
from getpass import getpass
from urllib.parse import urlsplit

from kedi_lang.adapters.a2a_connection import API_KEY_HEADER, check_sign_in, read_secret
from kedi_lang.api.configuration import load_dotenv
from kedi_lang.cli.arguments import positive
from kedi_lang.cli.parse import source_of
from kedi_lang.model.call_errors import MissingExtraError
from kedi_lang.model.endpoints import endpoint_problem, is_loopback
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.secrets import redact
from kedi_lang.model.trace import printable
from kedi_lang.serving.limits import Limits
from kedi_lang.serving.profile import ServedProfile

_SECRET_VARIABLE = "KEDI_A2A_SECRET"
_SCHEMES = ("basic", "bearer", "api-key")


class _SafeFormatter(logging.Formatter):
    """The log quotes callers, whose control characters must not reach the terminal."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(redact(super().format(record)))


def main(words: list[str]) -> int:
    load_dotenv()
    options = _parser().parse_args(words)
    _check_addresses(options)
    try:
        from kedi_lang.serving.access import Access
        from kedi_lang.serving.app import server_for
    except ModuleNotFoundError:
        raise MissingExtraError("kedi a2a serve", "a2a") from None
    scheme = options.auth.replace("-", "_")
    check_sign_in(scheme, options.username, options.api_key_header)
    limits = Limits(**{limit.name: getattr(options, limit.name) for limit in fields(Limits)})
    with closing(ServedProfile(source_of(options.file, None), options.entry, options.model)) as profile:
        access = Access(scheme, _secrets(options), options.username, options.api_key_header)
        with _listening(options.host, options.port) as listener:
            host = f"[{options.host}]" if ":" in options.host else options.host
            url = options.public_url or f"http://{host}:{listener.getsockname()[1]}"
            server = server_for(profile, url, options.rpc_path, access, limits)
            print(f"Serving {profile.name} at {url}", file=sys.stderr, flush=True)
            log = logging.StreamHandler()
            log.setFormatter(_SafeFormatter())
            logging.basicConfig(handlers=[log])
            server.run([listener])
    return 0


def _parser() -> argparse.ArgumentParser:
    def default(name: str) -> str | None:
        return os.environ.get(f"KEDI_A2A_{name}", "").strip() or None

    parser = argparse.ArgumentParser("kedi a2a", description="Work with the A2A protocol.", allow_abbrev=False)
    about = "Serve an exported profile as an A2A agent."
    serve = parser.add_subparsers(required=True).add_parser("serve", help=about, description=about, allow_abbrev=False)
    add = serve.add_argument
    add("file", metavar="FILE")
    add("--entry", required=True, metavar="PROFILE", help="the exported profile")
    add("--model", default=default("MODEL"), metavar="ID", help="in place of the profile's model")
    add("--host", default="127.0.0.1", help="default: %(default)s")
    add("--port", type=int, default=8000, help="default: %(default)s; 0 picks a free one")
    add("--rpc-path", default="/a2a", metavar="PATH", help="default: %(default)s")
    add("--public-url", default=default("PUBLIC_URL"), metavar="URL", help="what callers use; needed off loopback")
    add("--auth", type=_scheme, default=default("AUTH_SCHEME") or "basic", help="basic (default), bearer or api-key")
    add("--username", default=default("USERNAME") or "kedi", metavar="NAME", help="for basic; default: kedi")
    add("--api-key-header", default=API_KEY_HEADER, metavar="NAME", help="default: %(default)s")
    secret = serve.add_mutually_exclusive_group().add_argument
    secret("--secret-env", action="append", default=[], metavar="NAME", help="repeat it for each further caller")
    secret("--secret-file", action="append", default=[], metavar="PATH", help="repeat it for each further caller")
    secret("--allow-unauthenticated", action="store_true", help="on loopback only")
    for limit in fields(Limits):
        meaning = f"{limit.metadata['help']} (default: %(default)s)"
        add("--" + limit.name.replace("_", "-"), type=positive, default=limit.default, metavar="N", help=meaning)
    return parser


def _scheme(text: str) -> str:
    if text.replace("_", "-") not in _SCHEMES:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(_SCHEMES)}, not {text}")
    return text


def _check_addresses(options: argparse.Namespace) -> None:
    url = options.public_url
    if url and (problem := endpoint_problem(url)):
        raise ConfigurationError(f"--public-url {problem}", hint="Give one such as https://agent.example.org")
    is_local = is_loopback(options.host) and (not url or is_loopback(urlsplit(url).hostname))
    if options.allow_unauthenticated and not is_local:
        raise ConfigurationError("--allow-unauthenticated is for loopback only", hint="Give --secret-env instead.")
    if not (url or is_local):
        hint = "Give the https address of the proxy in front of it."
        raise ConfigurationError(f"a server on {options.host} needs --public-url", hint=hint)
    if not re.fullmatch(r"/[\w./~-]*", options.rpc_path, re.ASCII):
        raise ConfigurationError(f"--rpc-path cannot be {options.rpc_path}", hint="Give a path such as /a2a.")


def _secrets(options: argparse.Namespace) -> list[str]:
    named = [read_secret(variable=name) for name in options.secret_env]
    named += [read_secret(file=path) for path in options.secret_file]
    if named or options.allow_unauthenticated:
        return named
    secret = os.environ.get(_SECRET_VARIABLE, "").strip()
    if not (secret := secret or (getpass("Secret for callers: ").strip() if sys.stdin.isatty() else "")):
        hint = f"Set {_SECRET_VARIABLE}, or give --secret-env, --secret-file or --allow-unauthenticated."
        raise ConfigurationError("the server has no secret for its callers", hint=hint)
    return [secret]


def _listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        hint = "Choose another --host or --port."
        raise ConfigurationError(f"cannot listen on {host}, port {port}: {error}", hint=hint) from None
