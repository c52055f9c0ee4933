"""What `kedi map` reads and writes."""

import csv
import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.file_jobs import column, write_texts

CLEAN = 'id,text\n007,"Café, ""x"""\n8,"#two\nlines"\n'
ECHOED = 'id,text,echo,error\n007,"Café, ""x""","Café, ""x""",\n8,"#two\nlines","#two\nlines",\n'
FAR = "id,text\n" + "1,a\n" * 30_000


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (CLEAN, ""),
        ("\ufeff" + CLEAN.rstrip(), ""),
        ('id;text\n007;"Café, ""x"""\n8;"#two\nlines"\n', ""),
        ('id\ttext\r\n007\tCafé, "x"\r\n8\t"#two\nlines"\r\n', ""),
        ('id,text\r007,"Café, ""x"""\r\n8,"#two\nlines",,\n', ""),
        ('\nid,text\n\n007,"Café, ""x"""\n,\n  \n8,"#two\nlines"\n', "Left out 3 empty rows of in.csv."),
        ("Tickets,\n,\n" + CLEAN, "Left out 1 line above the header of in.csv."),
        ("Text\nSaved on 5 May, by Mo, for all\n\n" + CLEAN, "Left out 2 lines above the header of in.csv."),
    ],
)
def test_a_csv_as_people_save_it_gives_the_result_of_a_clean_one(kedi_map, text, note):
    Path("in.csv").write_bytes(text.encode())
    assert kedi_map("echo", "in.csv", "--quiet") == (0, ECHOED, note)


@pytest.mark.parametrize(
    ("text", "echoed"),
    [
        ("Id, TEXT \n1, a\n", "Id, TEXT ,echo,error\n1,a,a,\n"),
        (",text,Text,\n0,a,b\n", ",text,Text,,echo,error\n0,a,b,,a,\n"),
        (
            'text\nyes, and; no\ntext\n"a,b"\n',
            'text,echo,error\n"yes, and; no","yes, and; no",\ntext,text,\n"a,b","a,b",\n',
        ),
        ("Saved in May\ntext\na\n", "text,echo,error\na,a,\n"),
        ("id,text\n", "id,text,echo,error\n"),
    ],
)
def test_a_header_is_kept_as_it_is(kedi_map, text, echoed):
    Path("in.csv").write_text(text)
    assert kedi_map("echo", "in.csv", "--quiet")[:2] == (0, echoed)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(kedi_map, encoding):
    Path("in.csv").write_bytes(CLEAN.encode(encoding))
    status, _, said = kedi_map("echo", "in.csv")
    assert status == 1
    assert f"line {2 if encoding == 'cp1252' else 1} is not utf-8 text" in said
    assert f"--encoding {encoding}" in said
    assert kedi_map("echo", "in.csv", "--encoding", encoding)[:2] == (0, ECHOED)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("in.csv", FAR + "2,b,c\n", "line 30,002 has 3 cells, and the header has 2"),
        ("in.csv", CLEAN + "Total\n", "line 5 has 1 cell, and the header has 2"),
        ("in.csv", CLEAN + '2,"b\n3,c\n', "the row at line 5 has a quoted cell that does not end"),
        ("in.csv", "", "it has no header"),
        ("in.csv", "id,txt\n1,text\n", "say needs a column named text, and in.csv has 'id', 'txt'"),
        ("in.csv", "TEXT,Text\na,b\n", "several columns named text"),
        ("in.csv", "text,Say\na,b\n", "the output adds a column named say"),
        ("in.csv", "text,error\na,b\n", "the output adds a column named error"),
        ("in.csv", "text,a,A\na,b,c\n", "several columns named a, which Parquet cannot have"),
        ("in.jsonl", '{"text": "a"}\n\n{"text": "b"\n', "line 3 is not JSON"),
        ("in.jsonl", '["a"]\n', "line 1 is not an object"),
        ("in.jsonl", '{"text": "a"}\n{"text": "b", "c": "\\ud83d"}\n', "line 2 is not JSON"),
        ("in.parquet", "text\na\n", "cannot read in.parquet"),
        ("in.xlsx", "", "cannot tell the format"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_fault_is_named_before_any_call(kedi_map, provider, name, text, message):
    Path(name).write_text(text)
    status, _, said = kedi_map("say", name, "-o", "out.parquet")
    assert (status, provider.requests, Path("out.parquet").exists()) == (1, [], False)
    assert message in said
    assert "scratch" not in said


def test_any_text_comes_through_every_format_unchanged(kedi_map):
    pieces, draw = [*'",;\t\n\r\\ #\0é😀{}', "\r\n", "NULL", "007"], random.Random(1)
    texts = ["".join(draw.choices(pieces, k=6)) for _ in range(300)] + ["long" * 600_000]
    write_texts(*texts)
    for name in ("out.csv", "out.jsonl", "out.parquet"):
        assert kedi_map("look", "in.csv", "-o", name)[0] == 0
    assert column("text") == [row["text"] for row in lines_of("out.jsonl")] == texts
    table = pq.read_table("out.parquet").to_pydict()
    assert (table["text"], table["id"][7], table["size"]) == (texts, "007", list(map(len, texts)))


def test_parquet_keeps_its_types(kedi_map):
    given = pa.table(
        {
            "text": ["a b"],
            "small": pa.array([1], pa.int8()),
            "price": [Decimal("1.50")],
            "at": pa.array([datetime(2024, 1, 5, 9, tzinfo=UTC)], pa.timestamp("us", "UTC")),
            'odd "name"': [{"tags": ["x"]}],
        }
    )
    pq.write_table(given, "in.parquet")
    assert kedi_map("look", "in.parquet", "-o", "out.parquet")[0] == 0
    written = pq.read_table("out.parquet")
    assert written.select(given.column_names).equals(given)
    assert written.drop_columns(given.column_names).to_pylist() == [{"size": 3, "words": ["a", "b"], "error": None}]
    assert kedi_map("look", "in.parquet", "-o", "out.tsv")[0] == 0
    row = Path("out.tsv").read_text().splitlines()[1]
    assert row == 'a b\t1\t1.50\t2024-01-05T09:00:00+00:00\t"{""tags"":[""x""]}"\t3\t"[""a"",""b""]"\t'


def test_a_file_without_rows_gives_one(kedi_map):
    Path("in.jsonl").touch()
    assert kedi_map("look", "in.jsonl")[:2] == (0, "")
    assert kedi_map("look", "in.jsonl", "-o", "out.parquet")[0] == 0
    assert pq.read_table("out.parquet").to_pydict()["size"] == []


def test_json_lines_stay_to_the_letter(kedi_map):
    first = '{"text": "a", "n": 1.50, "day": "2024-01-05", "id": 123456789012345678901234567890, "a/b": 1'
    Path("in.jsonl").write_text(f'{first}}}\r\n\n{{ }}\n{{"late": [1], "a/b": "x", "text": "b"}}')
    assert kedi_map("echo", "in.jsonl", "-o", "out.jsonl")[0] == 1
    assert Path("out.jsonl").read_text().startswith(f'{first},"echo":"a","error":null}}\n')
    assert [(row["echo"], bool(row["error"])) for row in lines_of("out.jsonl")[1:]] == [(None, True), ("b", False)]
    kedi_map("echo", "in.jsonl", "-o", "out.csv")
    assert (column("id")[0], column("late")) == ("123456789012345678901234567890", ["", "", "[1]"])
    kedi_map("echo", "in.jsonl", "-o", "out.parquet")
    table = pq.read_table("out.parquet").to_pydict()
    assert (table["n"][0], table["day"][0], table["a/b"]) == (1.5, "2024-01-05", ["1", None, '"x"'])


def test_text_is_read_as_the_type_of_its_parameter(kedi_map):
    program = "@kinds(n: int, due_day: date, ok: bool, tags: list[str], x: float | None):\n"
    program += "  = `repr((n, due_day, ok, tags, x))`"
    rows = '007,2024-01-05,TRUE,["a"],\n1.000,2024-01-05,no,[],1\n1,01/02/2024,no,[],1\n'
    Path("in.csv").write_text(f"n,Due Day,ok,tags,x\n{rows}")
    status, _, said = kedi_map("kinds", "in.csv", "-o", "out.csv", program=program)
    assert status == 1 and "In the file, write whole numbers as 1200" in said
    assert column("kinds") == ["(7, datetime.date(2024, 1, 5), True, ['a'], None)", "", ""]
    assert "must be int, but is the str '1.000'" in column("error")[1]
    assert "must be date, but is the str '01/02/2024'" in column("error")[2]


def test_a_result_keeps_its_type_and_loses_nothing(kedi_map):
    program = (
        "~All(day: date, at: datetime, big: int, looks: list[Look], by: dict[str, int], half)\n@all(text) -> All:\n"
    )
    program += "  = `All(day=date(2024, 1, 5), at=datetime.fromisoformat('2024-01-05T09:00+02:00'), big=10**30, "
    program += "looks=[look(text)], by={text: 1}, half=chr(0xD83D))`"
    write_texts("a")
    assert kedi_map("all", "in.csv", "-o", "out.parquet", program=program)[0] == 0
    assert pq.read_table("out.parquet").drop_columns(["id", "text", "error"]).to_pylist() == [
        {
            "day": date(2024, 1, 5),
            "at": "2024-01-05T09:00:00+02:00",
            "big": str(10**30),
            "looks": [{"size": 1, "words": ["a"]}],
            "by": '{"a":1}',
            "half": "?",
        }
    ]


def test_only_the_models_text_is_made_inert_and_only_in_csv(kedi_map):
    texts = ["=1+1", "@x", "-5", "+a"]
    write_texts(*texts)
    kedi_map("echo", "in.csv", "-o", "out.csv")
    kedi_map("echo", "in.csv", "-o", "out.jsonl")
    assert column("echo") == ["'=1+1", "'@x", "-5", "'+a"]
    assert column("text") == [row["echo"] for row in lines_of("out.jsonl")] == texts


def test_a_path_is_only_a_path(kedi_map, tmp_path, monkeypatch):
    monkeypatch.setenv("KEDI_HOME", str(tmp_path / "it's [home]" / "k=v"))
    odd = "a*');--[1].csv"
    write_texts("meant", name=odd)
    write_texts("other", name="ab');--1.csv")
    assert kedi_map("echo", odd, "-o", "o?'.csv")[0] == 0
    assert Path("o?'.csv").read_text() == "id,text,echo,error\n000,meant,meant,\n"
    assert "cannot read *.csv: No such file" in kedi_map("echo", "*.csv")[2]
    assert "not a URL" in kedi_map("echo", f"file://{tmp_path}/in.csv")[2]


@pytest.mark.parametrize("rows", [["Text, and more", "bye"], ["hello", "Text, and more"]])
def test_a_row_of_one_column_is_not_taken_for_the_header(kedi_map, rows):
    Path("in.csv").write_text("\n".join(["text", *rows]))
    status, out, _ = kedi_map("echo", "in.csv")
    assert (status, [row["echo"] for row in csv.DictReader(out.splitlines())]) == (0, rows)


def test_a_formula_after_another_delimiter_stays_within_its_cell(kedi_map):
    Path("in.csv").write_text("text\na\nb\n")
    program = '@tail(text):\n  = `text + (";=1+1" if text == "a" else "\\t=2")`\n'
    assert kedi_map("tail", "in.csv", program=program)[1].splitlines()[1:] == ['a,"a;=1+1",', 'b,"b\t=2",']
