import io
import subprocess
import sys

import pytest

import kedi
from kedi_lang.cli import main
from tests.support.programs import write


@pytest.fixture
def kedi_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(*words):
        try:
            status = main(words)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return command


def test_a_file_runs_with_its_options(kedi_command, tmp_path):
    (tmp_path / "a.kedi").write_text("> show: first\n= `args.top_k, args.dry, args.adapter_mod`")
    assert kedi_command("a.kedi", "--top-k", "3", "--quiet", "--adapter-mod", "x", "--dry") == (
        0,
        "first\n('3', True, 'x')\n",
        "",
    )


@pytest.mark.parametrize(("source", "output"), [("[a] = b", ""), ("= `None`", "None\n"), ("= `args.name`", "Mo\n")])
def test_inline_source_prints_a_result_only_if_it_has_one(kedi_command, source, output):
    assert kedi_command("-c", source, *["--name", "Mo"] * ("args" in source)) == (0, output, "")


@pytest.mark.parametrize("words", [("parse", "a.kedi"), ("a.kedi", "-p"), ("--parse", "a.kedi")])
def test_parse_runs_nothing(kedi_command, tmp_path, words):
    (tmp_path / "a.kedi").write_text("> show: ran")
    assert kedi_command(*words) == (0, "Parsed successfully.\n", "")


def test_the_model_flag_beats_the_environment(kedi_command, provider):
    provider.script = lambda request: request.body["model"]
    assert kedi_command("-c", "[r] << hi\n= <r>", "--adapter-model", "openai-chat:flag")[1] == "flag\n"


@pytest.mark.parametrize(
    ("words", "status", "mention"),
    [
        (("-c", "= <x"), 1, 'File "<command>", line 1'),
        (("-c", "\n= `1 / 0`"), 1, 'File "<command>", line 2'),
        (("absent.kedi",), 1, "cannot read absent.kedi"),
        ((), 2, "FILE"),
        (("--bogus", "a.kedi"), 2, "--bogus"),
        (("a.kedi", "--adapter", "bogus"), 2, "pydantic"),
    ],
)
def test_failures_go_to_stderr_without_a_python_traceback(kedi_command, words, status, mention):
    found, output, errors = kedi_command(*words)
    assert (found, output, mention in errors, "Traceback" in errors) == (status, "", True, False)


def test_version_and_help(kedi_command):
    assert kedi_command("--version") == (0, f"kedi {kedi.__version__}\n", "")
    assert "--adapter-model" in kedi_command("--help")[1]


def test_a_dotenv_file_above_fills_in_unset_variables(kedi_command, tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"PORT": "set"})
    (tmp_path / ".env").write_text("\ufeffSHIP=Skua\r\nPORT=file\r\n", encoding="utf-8")
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    assert (
        kedi_command("-c", "```\nfrom os import environ\n```\n= `environ['SHIP'], environ['PORT']`")[1]
        == "('Skua', 'set')\n"
    )


@pytest.mark.parametrize(("encoding", "mention"), [("utf-16", "is not UTF-8"), ("utf-16-le", "cannot be loaded")])
def test_a_dotenv_file_that_cannot_be_loaded_is_named(tmp_path, encoding, mention):
    (tmp_path / ".env").write_text("SHIP=Skua", encoding=encoding)
    done = subprocess.run([sys.executable, "-m", "kedi", "-c", "= a"], cwd=tmp_path, env={}, capture_output=True)
    assert (done.returncode, f".env {mention}" in done.stderr.decode()) == (1, True)


def test_a_result_is_escaped_in_an_ascii_locale():
    words = [sys.executable, "-X", "utf8=0", "-m", "kedi", "-c", "= `chr(0xE9)`"]
    done = subprocess.run(words, env={"LC_ALL": "C", "PYTHON_DOTENV_DISABLED": "1"}, capture_output=True)
    assert (done.stdout, done.stderr) == (b"\\xe9\n", b"")


def test_install_passes_over_hidden_links_and_names_a_broken_one(kedi_command, tmp_path):
    write(tmp_path, {"package.kedi": "> package: knots:\n  source: .", "main.kedi": "", ".venv/pyvenv.cfg": ""})
    (tmp_path / ".venv" / "python").symlink_to(sys.executable)
    assert kedi_command("install")[0] == 0
    (tmp_path / "old.kedi").symlink_to("gone.kedi")
    assert "old.kedi is a link to nothing" in kedi_command("install")[2]


def test_the_prompt_takes_the_options_for_generated_code(kedi_command, provider, monkeypatch):
    provider.script = lambda request: "No."
    monkeypatch.setattr("sys.stdin", io.StringIO("@f():\n  > auto:\n    Greet.\n"))
    kedi_command("--idle", "--codegen-model", "openai-chat:coder", "--codegen-retries", "1")
    assert [request.body["model"] for request in provider.requests] == ["coder"]


def test_a_program_without_calls_imports_no_sdk():
    heavy = {"pydantic", "aiohttp", "IPython", "numpy"}
    source = f"```\nimport sys\n```\n[n: list[int]] = `[1]`\n= `{heavy} & set(sys.modules)`"
    done = subprocess.run([sys.executable, "-m", "kedi", "-c", source], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")


def test_a_program_option_never_replaces_the_file(kedi_command, tmp_path):
    (tmp_path / "a.kedi").write_text("= `args.sort, args.note`")
    assert kedi_command("a.kedi", "--sort", "-count", "--note", "-p x") == (0, "('-count', '-p x')\n", "")
    status, output, errors = kedi_command("a.kedi", "--command", "= other")
    assert (status, output) == (2, "")
    assert "not both" in errors


def test_a_result_is_escaped_or_explained_if_it_cannot_be_printed(kedi_command):
    assert kedi_command("-c", "= `'a' + chr(0xD800)`") == (0, "a\\ud800\n", "")
    status, _, errors = kedi_command("-c", "= `10**5000`")
    assert status == 1
    assert "the result, of type int, cannot be printed" in errors


def test_a_reader_that_leaves_early_causes_no_traceback():
    words = [sys.executable, "-m", "kedi", "-c", "= `'a' * 10**6`"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


@pytest.mark.parametrize(
    ("option", "advice"),
    [("--casette=x", "--cassette?"), ("--replay", "--cassette-mode replay?"), ("--tests", "--test?")],
)
def test_an_option_that_nothing_reads_is_warned_of(kedi_command, option, advice):
    warning = f"Nothing reads the option {option.partition('=')[0]}. Did you mean {advice}\n"
    assert kedi_command("-c", "= a", option) == (0, "a\n", warning)


def test_a_replay_without_a_cassette_makes_no_call(kedi_command, provider):
    status, _, error = kedi_command("-c", ">> Hello", "--cassette-mode", "replay")
    assert (status, provider.requests) == (1, [])
    assert "there is no cassette to replay" in error
