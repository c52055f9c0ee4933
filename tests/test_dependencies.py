"""What pyproject.toml promises: every import is declared, and the install fits each platform."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp
import pytest
from hatchling.metadata.core import ProjectMetadata
from hatchling.plugin.manager import PluginManager
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
PACKAGES = ("kedi", "kedi_kernel", "kedi_lang")
# These import our plugin, or make the table that we are given, so whoever needs them has them.
HOSTS = {"papermill", "polars", "pyarrow", "pytest"}


def names(requirements):
    return {canonicalize_name(Requirement(one).name) for one in requirements}


def imported_packages():
    graph = grimp.build_graph(*PACKAGES, include_external_packages=True, cache_dir=None)
    found = {module for module in graph.modules if "." not in module}
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        found.update(re.findall(r"""import_module\(f?"(\w+)""", path.read_text("utf-8")))
    return found - {*PACKAGES, *sys.stdlib_module_names}


def test_every_imported_package_is_declared():
    for_users = [one for extra, wanted in EXTRAS.items() if extra not in ("dev", "bench") for one in wanted]
    declared, providers = names([*PROJECT["dependencies"], *for_users]) | HOSTS, packages_distributions()
    imported = imported_packages()
    assert {"aiohttp", "dask", "xllamacpp"} <= imported
    assert {package for package in imported if not declared & names(providers.get(package, ()))} == set()


def test_every_base_dependency_is_imported_by_us_or_by_pydantic_ai():
    providers = packages_distributions()
    used = names(name for package in imported_packages() for name in providers.get(package, ()))
    assert names(PROJECT["dependencies"]) - used <= {"openai"}


def test_the_lock_names_every_declared_package():
    declared = names([*PROJECT["dependencies"], *(one for wanted in EXTRAS.values() for one in wanted)])
    assert declared - names((ROOT / "requirements.lock").read_text("utf-8").splitlines()) == {"kedi-kernel"}


@pytest.mark.parametrize(
    ("system", "processor", "tags", "left_out"),
    [
        ("linux", "x86_64", ["manylinux_2_28_x86_64", "manylinux_2_17_x86_64"], ""),
        ("linux", "aarch64", ["manylinux_2_28_aarch64", "manylinux_2_17_aarch64"], ""),
        ("darwin", "arm64", [f"macosx_{version}_0_arm64" for version in (14, 13, 12, 11)], ""),
        ("win32", "AMD64", ["win_amd64"], ""),
        ("linux", "aarch64", ["manylinux_2_17_aarch64"], "duckdb scikit-learn semantic-text-splitter"),
        (
            "linux",
            "x86_64",
            ["musllinux_1_2_x86_64", "linux_x86_64"],
            "duckdb scikit-learn semantic-text-splitter xllamacpp",
        ),
        ("darwin", "x86_64", ["macosx_12_0_x86_64", "macosx_11_0_x86_64"], "xllamacpp"),
        ("win32", "ARM64", ["win_arm64"], "semantic-text-splitter xllamacpp"),
        pytest.param(
            "win32",
            "ARM64",
            ["manylinux_2_28_x86_64", "manylinux_2_17_x86_64"],
            "semantic-text-splitter xllamacpp",
            id="built elsewhere",
        ),
    ],
)
def test_a_compiled_package_is_required_only_where_it_has_a_wheel(monkeypatch, system, processor, tags, left_out):
    monkeypatch.setattr("packaging.tags.platform_tags", lambda: iter(tags))
    built = map(Requirement, ProjectMetadata(str(ROOT), PluginManager()).core.dependencies)
    machine = {"sys_platform": system, "platform_machine": processor}
    required = {one.name for one in built if one.marker is None or one.marker.evaluate(machine)}
    assert names(PROJECT["dependencies"]) - required == set(left_out.split())
