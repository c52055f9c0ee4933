"""Registers this interpreter's Kedi kernel with a Jupyter that lives in another environment."""

from __future__ import annotations

import argparse
import json
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager


def kernelspec(python: str, display_name: str, interrupt_mode: str | None = None) -> dict[str, Any]:
    return {
        "argv": [python, "-m", "kedi_kernel", "-f", "{connection_file}"],
        "display_name": display_name,
        # A signal also stops code that keeps the interpreter lock, which a message has to wait for.
        "interrupt_mode": interrupt_mode or ("message" if sys.platform == "win32" else "signal"),
        "language": "kedi",
    }


def install(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m kedi_kernel install",
        description="Write a kernelspec that starts the Kedi kernel with this Python. By default it is for all users.",
    )
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--user", action="store_true", help="for the current user")
    place.add_argument(
        "--sys-prefix", action="store_const", const=sys.prefix, dest="prefix", help="in this environment"
    )
    place.add_argument("--prefix", help="in the environment at PREFIX")
    parser.add_argument("--name", default="kedi", help="the name that notebooks store (default: kedi)")
    parser.add_argument("--display-name", help="the name in Jupyter's menus (default: Kedi)")
    parser.add_argument(
        "--interrupt-mode", choices=["message", "signal"], help="default: message on Windows, and signal elsewhere"
    )
    options = parser.parse_args(arguments)
    if not options.name.strip("."):
        # Jupyter accepts these, and would replace the folder that holds every kernel.
        parser.error(f"{options.name!r} is not a kernel name")

    display_name = options.display_name or ("Kedi" if options.name == "kedi" else f"Kedi ({options.name})")
    with tempfile.TemporaryDirectory() as temporary:
        # The copy keeps its folder's permissions, and only the owner may read a temporary folder.
        folder = Path(temporary, "kedi")
        folder.mkdir()
        spec = kernelspec(sys.executable, display_name, options.interrupt_mode)
        (folder / "kernel.json").write_text(json.dumps(spec, indent=2) + "\n", encoding="utf-8")
        for logo in Path(sysconfig.get_path("data"), "share/jupyter/kernels/kedi").glob("logo-*"):
            shutil.copy(logo, folder)
        try:
            destination = KernelSpecManager().install_kernel_spec(
                str(folder), options.name, user=options.user, prefix=options.prefix
            )
        except ValueError as error:
            parser.error(str(error))
        except OSError as error:
            sys.exit(f"Cannot write the kernelspec: {error}\nChoose another place with --user or --prefix.")
    print(f"Installed the kernel {options.name} in {destination}")
