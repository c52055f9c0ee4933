"""After any edits and runs of deterministic cells, running the stale cells gives the values of a fresh Run All."""

import random

import pytest

VARIABLES = ("a", "b", "c")
FIRST = {
    "values": "a, b, c = 1, 2, 3",
    "table": "t = {'p': 0, 'q': 0}",
    "f": "def f(n):\n    return n",
    "g": "%%kedi\n@g(n: int) -> int:\n  = `n`",
}
LAST = "a, b, c, t['p'], t['q'], f(1), g(1)"


def some_cell(draw):
    (x, y, z), n, (p, q) = draw.choices(VARIABLES, k=3), draw.randrange(3), draw.choices("pq", k=2)
    return draw.choice(
        [
            f"{x} = {n}",
            f"{x} = {y} + {z} + {n}",
            f"{x} += {n}",
            f"{x}, {y} = {y}, {x}",
            f"{x} = f({y})",
            f"{x} = g({n})",
            f"{x} = {n}\n{y} = {x} + {z}",
            f"if {y} % 2:\n    {x} = {n}",
            f"for i in range(2):\n    {x} = {y} + i",
            f"{x} = sum([{y} * i for i in range(3)])",
            f"del {x}\n{x} = {n}",
            f"def f(n):\n    return n + {x} + {n}",
            f"f = lambda n, k={x}: n * k",
            f"t = {{'p': {x}, 'q': {n}}}",
            f"t['{p}'] = g({x})",
            f"t['{p}'] += {x}",
            f"t = {{'p': t['{q}'], 'q': t['{p}'] + {n}}}",
            f"{x}, {y}",
            f"f({x}) + g({n})",
            f"%%kedi\n[{x}] = `{y} + {n}`",
            f"%%kedi\n[{x}] := `f({y})`",
            f"%%kedi\n@g(n: int) -> int:\n  = `f(n) + {x} * {n}`",
            f"%%kedi\n> if: `{y} > 1`:\n  [{x}] := `{n}`",
            f"%%kedi -o {x}\n= `g({y})`",
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_running_the_stale_cells_gives_what_run_all_gives(notebook, seed):
    for round_ in range(10):
        check(notebook, random.Random(f"{seed} {round_}"))


def check(notebook, draw):
    notebook.restart()
    middle = [f"cell{n}" for n in range(6)]
    shown = notebook.run_all(**FIRST, **{name: some_cell(draw) for name in middle}, last=LAST)
    assert notebook.stale() == [], notebook.cells
    story = [dict(notebook.cells)]
    for step in range(draw.randrange(1, 6)):
        name, action = draw.choice(middle), draw.choice(["edit", "edit", "run", "run", "add", "move", "delete", "mend"])
        if action == "run":
            name = draw.choice(list(notebook.cells))
            shown[name] = notebook.run(name)
        elif action == "edit":
            shown[name] = notebook.run(name, some_cell(draw))
        elif action == "mend":
            shown |= notebook.run_stale()
        elif action == "add":
            middle.insert(draw.randrange(len(middle)), name := f"new{step}")
            shown[name] = notebook.run(name, some_cell(draw))
        else:
            middle.remove(name)
            if action == "move":
                middle.insert(draw.randrange(len(middle)), name)
        notebook.move(*FIRST, *middle, "last")
        story.append((action, name, notebook.cells.get(name), list(middle), notebook.reasons()))
    if draw.random() < 0.5:
        shown |= notebook.run_stale()
    else:
        # As the Lab extension does, which skips a cell that is no longer stale when its turn comes.
        listed = notebook.stale()
        while name := next((name for name in notebook.stale() if name in listed), None):
            listed.remove(name)
            shown[name] = notebook.run(name)
    assert notebook.reasons() == {}, story

    cells, held = dict(notebook.cells), eval(LAST, notebook.shell.user_ns)
    notebook.restart()
    fresh = notebook.run_all(**cells)
    assert ({name: shown[name] for name in cells}, held) == (fresh, fresh["last"]), story
