"""What the store does for a batch grows with its items, counted in SQLite's steps."""

from contextlib import closing

from kedi_lang.store import batches
from kedi_lang.store.database import connect


def steps_to_keep_replies(path, count):
    items = [batches.Item("one", number, f"request {number}", "question", "row", 0, "body") for number in range(count)]
    replies, steps = [(number, f'{{"é": {number}}}') for number in range(count)], []
    with closing(connect(path)) as connection:
        batches.add(connection, batches.StoredBatch("one", None, "", "direct", "model", "server", count, False), items)
        connection.set_progress_handler(lambda: steps.append(1), 100)
        batches.keep_replies(connection, "one", replies)
        connection.set_progress_handler(None, 0)
        assert batches.replies_at(connection, [item.place for item in items]) == [reply for _, reply in replies]
    return len(steps)


def test_twice_the_replies_are_twice_the_work(tmp_path):
    few, many = (steps_to_keep_replies(tmp_path / f"{count}.db", count) for count in (200, 400))
    assert few < many < 2.5 * few
