"""A few invented rows in the files of each public set. They show that a benchmark runs, and nothing of accuracy."""

import csv
import json

TOWNS = ("Oban", "Wick", "Leith", "Troon")
SENTENCES = {"weather": "Will it rain in {} today?", "travel": "Book me a ferry to {}."}
TABLES = {
    "banking77-train.csv": "category",
    "banking77-test.csv": "category",
    "sentiment-validation.csv": "sentiment",
    **{f"{name}-test.tsv": "label" for name in ("clinc", "hwu", "mcid", "stackoverflow", "emotion")},
}


def write_sets(folder):
    folder.mkdir()
    rows = [(sentence.format(town), label, town) for town in TOWNS for label, sentence in SENTENCES.items()]
    for name, column in TABLES.items():
        with (folder / name).open("w", encoding="utf-8", newline="") as stream:
            writer = csv.writer(stream, delimiter="\t" if name.endswith(".tsv") else ",")
            writer.writerows([("text", column), *(row[:2] for row in rows * 2)])
    slotted = (json.dumps({"text": text, "intent": label, "slots": [["town", town]]}) for text, label, town in rows)
    (folder / "snips-validate.jsonl").write_text("\n".join(slotted), encoding="utf-8")
    return folder
