"""Prints the installed size of the base and of each extra, as the rows of the table in docs/platforms.md."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def uv(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


def installed(requirement: str, environment: Path) -> tuple[int, int]:
    """The packages and megabytes of a new environment with this in it."""
    uv("venv", "--clear", "--python", sys.executable, environment)
    uv("pip", "install", "--python", environment, "--constraint", ROOT / "requirements.lock", requirement)
    files = [path for path in environment.rglob("*") if path.is_file() and not path.is_symlink()]
    packages = sum(path.name == "METADATA" and path.parent.parent.name == "site-packages" for path in files)
    return packages, round(sum(path.stat().st_size for path in files) / 1e6)


def main() -> None:
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    with tempfile.TemporaryDirectory() as folder:
        environment = Path(folder, "environment")
        uv("build", "--wheel", "--out-dir", folder, ROOT)
        (wheel,) = Path(folder).glob("*.whl")
        base_packages, base_size = installed(str(wheel), environment)
        print(f"| The base | {base_packages} | {base_size} MB |", flush=True)
        for extra in sys.argv[1:] or extras:
            packages, size = installed(f"{wheel}[{extra}]", environment)
            print(f"| `{extra}` | {packages - base_packages:+} | {size - base_size:+} MB |", flush=True)


if __name__ == "__main__":
    main()
