import pytest

from kedi.errors import KediExecutionError, KediNameError, KediParseError
from kedi.lang import compile_program, parse_program
from kedi_lang.syntax.source_files import read_source
from tests.support.programs import failure, run, write


def test_a_star_export_leaves_out_private_and_prelude_names(tmp_path):
    write(tmp_path, {"base.kedi": "[inherited] = 1\n> export: *"})
    write(
        tmp_path,
        {"lib.kedi": "```\nhelper = 1\n```\n> import: base\n`helper = 2`\n[_own] = 1\n[shown] = 1\n> export: *"},
    )
    names = run("> import: lib\n= `set(globals())`", tmp_path)
    assert {"inherited", "shown", "helper", "_own"} & names == {"inherited", "shown"}


def test_an_imported_value_is_a_new_binding_to_the_same_object(tmp_path):
    write(tmp_path, {"lib.kedi": "[xs] = `[1]`\n@get() -> list:\n  = `xs`\n> export: *\n= ignored"})
    assert run("> import: lib\n`xs.append(2)`\n[xs] := `[]`\n= `get()`", tmp_path) == [1, 2]


def test_a_type_from_a_module_passes_the_early_check_and_a_typo_does_not(tmp_path, capsys):
    write(tmp_path, {"lib.kedi": "> show: ran\n~Knot(name)\n> export: *"})
    assert "Knto" in failure("> import: lib\n[k: Knto] = a", tmp_path, KediNameError).message
    assert capsys.readouterr().out == ""
    assert run("> import: lib\n[k: Knot] = `Knot('reef')`\n= <k>", tmp_path) == "name='reef'"


@pytest.mark.parametrize("text", ["[a] = b\n= `1 / 0`", "[a] = b\n> nonsense: c", "> export:\n  missing"])
def test_a_failure_in_a_module_shows_both_files(tmp_path, text):
    write(tmp_path, {"lib.kedi": text})
    frames = failure("> import: lib", tmp_path).frames
    assert [(frame.title.rstrip('"')[-8:], frame.span.line) for frame in frames] == [("ain.kedi", 1), ("lib.kedi", 2)]


def test_a_cycle_through_the_main_file_names_the_chain(tmp_path):
    write(tmp_path, {"main.kedi": "> import: a", "a.kedi": "> import: main"})
    assert "main -> a -> main" in failure("> import: a", tmp_path).message


def test_a_missing_module_lists_the_places_tried(tmp_path):
    assert str(tmp_path / "charts" / "north.kedi") in failure("> import: charts/north", tmp_path).hint


def test_a_session_runs_a_module_again_only_after_it_changed(session, tmp_path, capsys):
    for version in ("one", "one", "two"):
        write(tmp_path, {"lib.kedi": f"> show: loading\n[v] = {version}\n> export: *"})
        assert session.execute("> import: lib\n= <v>") == version
    assert capsys.readouterr().out == "loading\n" * 2


def test_require_names_every_missing_module():
    with pytest.raises(KediExecutionError, match=r"charts needs .*: no_such_a, no_such_b"):
        run('> import: require\n= `require(["csv", "no_such_a", "no_such_b"], required_by="charts")`')
    assert run("> import: errors\n= `issubclass(ModuleNotInstalledError, ModuleNotFoundError)`") is True


def test_a_file_with_a_bom_and_windows_line_ends_reads_like_a_clean_one(tmp_path):
    (tmp_path / "lib.kedi").write_bytes("\ufeff[a] = café\r\n> export: *".encode())
    assert run("> import: lib\n= <a>", tmp_path) == "café"


@pytest.mark.parametrize(
    ("data", "cause"),
    [("\n= café".encode("cp1252"), "not UTF-8"), (b"#" * 10_000_001, "10 MB")],
    ids=["encoding", "size"],
)
def test_an_unusable_file_names_the_cause(tmp_path, data, cause):
    (tmp_path / "a.kedi").write_bytes(data)
    with pytest.raises(KediParseError, match=cause):
        read_source(tmp_path / "a.kedi")


def test_a_fence_below_the_imports_is_the_prelude(tmp_path):
    library = "> import: base\n```\nclass Knot: turns = inherited\n```\n[own: Knot] = `Knot()`\n> export: *"
    write(tmp_path, {"base.kedi": "[inherited] = `3`\n> export: *", "lib.kedi": library})
    assert run("> import: lib\n= `own.turns, inherited, 'Knot' in globals()`", tmp_path) == (3, 3, False)


def test_the_hosts_values_reach_modules_and_hide_no_built_in(tmp_path):
    library = "> import: inner\n@count() -> int:\n  = `len(crates) + spare`\n> export: *"
    write(tmp_path, {"inner.kedi": "[spare] = `crates[0]`\n> export: *", "lib.kedi": library})
    program = parse_program("> import: lib\n= `count(), len`", tmp_path / "main.kedi")
    assert compile_program(program, runtime_globals={"crates": [5, 6], "len": 9}).run_main() == (7, 9)
