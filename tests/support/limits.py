"""Programs at the limits of the language, and past them with the words of their error."""

LARGE = "[large] = `'x' * 19_000_000`\n"
ECHO = "@echo(x):\n  = <x>\n"


def in_branches(depth, statement, margin=0):
    headers = "".join(" " * (margin + level) + "> if: `True`:\n" for level in range(depth))
    return headers + " " * (margin + depth) + statement


def in_calls(depth, argument):
    return "<echo(" * depth + argument + ")>" * depth


def countdown(calls):
    return f"@down(n: int):\n  = `down(n - 1) if n > 1 else 'ok'`\n= `down({calls})`"


WITHIN = {
    "source": "#" + "x" * 9_999_000 + "\n= ok",
    "prompt": f"> adapter: direct\n{LARGE}[reply] << <large>\n= ok",
    "blocks": in_branches(100, "= ok"),
    "calls": ECHO + "= " + in_calls(100, "ok"),
    "types": "[a: " + "list[" * 100 + "int" + "]" * 100 + "] = `[]`\n= ok",
    "recursion": countdown(200),
}
BEYOND = {
    "source": ("#" + "x" * 10_000_000, "10 MB"),
    "prompt": (f"{LARGE}>> <large><large>", "limit of 20 MB"),
    "one value many times": (f"{LARGE}@f(x):\n  >> {'<large>' * 300}\n= `f.map(['a'])`", "limit of 20 MB"),
    "blocks": (in_branches(101, "= ok"), "100 levels"),
    "calls": ("= " + "<f(" * 300_000, "100 levels"),
    "types": (">> [a: " + "list[" * 200_000, "100 levels"),
    "recursion": (countdown(201), "limit of 200"),
    "recursion through C": ("@f(x):\n  = `sorted([x], key=f)`\n= <f(a)>", "limit of 200"),
    "recursion through map stages": (
        "@f():\n  > loop [i]: `range(2)`:\n    [a] = b\n  > map:\n    `f()`\n= <f()>",
        "limit of 200",
    ),
    "recursion through tables": ("@f(x):\n  = `f.map([x, x])[0]`\n= <f(a)>", "limit of 200"),
    "recursion in the deepest source": (
        f"{ECHO}@f():\n{in_branches(99, '= ' + in_calls(99, '<f()>'), margin=1)}\n= <f()>",
        "RecursionError",
    ),
}
