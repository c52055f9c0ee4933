"""Skills, the `filesystem` module and installed packages: each stays inside its root."""

import pytest

from kedi_lang.builtin_modules import files
from kedi_lang.cli import main
from kedi_lang.system.home import kedi_home
from tests.support.programs import calling, run, write

ASK = "\n[r] << hello\n= <r>"
MANIFEST = "> package: knots:\n  source: src\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    write(tmp_path, {"outside/SKILL.md": "private", "project/notes.txt": "reef knot", "project/.env": "A=1"})
    (tmp_path / "project" / "escape").symlink_to(tmp_path / "outside")
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "project"


def test_skills_are_named_in_the_instructions_and_read_on_request(provider, project):
    write(project, {".agents/skills/rigging/SKILL.md": "Coil clockwise.", ".agents/skills/bad name/SKILL.md": "x"})
    write(project, {".agents/skills/huge/SKILL.md": "x" * 300_000, "../home/.agents/skills/mine/SKILL.md": "x"})
    (project / ".agents/skills/linked").symlink_to(project.parent / "outside")
    names = ["rigging", "linked", "../../../outside"]
    provider.script = calling(("list_skills", {}), *[("read_skill", {"skill_name": name}) for name in names])
    listed, read, *refused = run("> skills: enabled" + ASK, project).split(" | ")
    assert (listed, read) == ('["rigging"]', "Coil clockwise.") and all("no skill named" in text for text in refused)
    assert "rigging" in provider.requests[0].system and "Coil" not in provider.requests[0].system
    provider.script = calling(("list_skills", {}))
    assert run("> skills:\n  enabled: true\n  include_all: true" + ASK, project) == '["mine","rigging"]'


def test_an_installed_skill_comes_first(provider, project):
    write(project, {"docking/SKILL.md": "Slowly.", "docking/extra.py": "", ".agents/skills/rigging/SKILL.md": "x"})
    assert (main(["skills", "add", "--path", "docking"]), main(["skills", "add", "--path", "absent"])) == (0, 1)
    assert [path.name for path in (kedi_home() / "registry/skills/docking").iterdir()] == ["SKILL.md"]
    provider.script = calling(("list_skills", {}))
    assert run("> skills: enabled" + ASK, project) == '["docking"]'


@pytest.mark.parametrize("path", ["../outside/SKILL.md", "escape/SKILL.md", "escape/new/deep", "/"])
def test_no_file_tool_leaves_the_working_directory(project, path):
    readers = (files.read_text_file, files.path_exists, files.list_directory, files.get_file_info)
    writers = (files.create_directory, files.remove_file, files.remove_directory)
    for use in (
        *readers,
        *writers,
        lambda at: files.write_text_file(at, "x"),
        lambda at: files.apply_patch(at, "p", "x"),
    ):
        with pytest.raises(PermissionError):
            use(path)
    assert [entry.read_text() for entry in (project.parent / "outside").iterdir()] == ["private"]


def test_the_policy_variable_lifts_the_bound(project, monkeypatch):
    monkeypatch.setenv("KEDI_WORKSPACE_POLICY", "none")
    assert files.read_text_file("escape/SKILL.md") == "private"


def test_a_file_of_secrets_needs_the_flag_and_then_approval(provider, project):
    (project / "harmless").symlink_to(".env")
    reads = [{"path": ".env", "secret_files": True}, {"path": "harmless", "secret_files": True}, {"path": "notes.txt"}]
    provider.script = calling(*[("read_text_file", arguments) for arguments in reads])
    result = run("> import: filesystem\n> use: readonlyfs" + ASK)
    assert "A=1" not in result and result.endswith("reef knot") and "write_text_file" not in provider.requests[0].tools
    with pytest.raises(PermissionError):
        files.read_text_file(".env")
    assert files.read_text_file(".env", secret_files=True) == "A=1"


def test_the_filesystem_profile_changes_files(provider, project):
    provider.script = calling(
        ("write_text_file", {"path": "log/a.txt", "content": "one two"}),
        ("apply_patch", {"path": "log/a.txt", "old_text": "two", "new_text": "three"}),
        ("remove_file", {"path": "notes.txt"}),
    )
    run("> import: filesystem\n> approval: allow\n> use: filesystem" + ASK)
    assert (project / "log/a.txt").read_text() == "one three" and not (project / "notes.txt").exists()


def test_an_installed_package_is_imported_by_name_and_replaced_whole(project):
    modules = {"src/main.kedi": "> import: bends\n> export: *", "src/bends.kedi": "[best] = sheet\n> export: *"}
    write(project, {"package.kedi": MANIFEST, "src/old.kedi": "", **modules})
    assert main(["install"]) == 0
    (project / "src/old.kedi").unlink()
    assert main(["install", "package.kedi"]) == 0
    assert run("> import: knots\n= <best>") == run("> import: knots/bends\n= <best>") == "sheet"
    assert not (kedi_home() / "registry/knots/old.kedi").exists()


@pytest.mark.parametrize(
    ("manifest", "mention"),
    [
        (MANIFEST.replace("src", "escape"), "main.kedi"),
        (MANIFEST.replace("src", "."), "leaves the package"),
        (MANIFEST + "  python: python@3.1-3.2", "python@3.1-3.2"),
    ],
)
def test_a_bad_package_installs_nothing(project, capsys, manifest, mention):
    write(project, {"package.kedi": manifest, "main.kedi": "", "src/main.kedi": ""})
    assert (main(["install"]), mention in capsys.readouterr().err, (kedi_home() / "registry").exists()) == (
        1,
        True,
        False,
    )
