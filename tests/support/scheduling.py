"""Which tests share a worker, and in what order they run."""

# The files of one group share something that is slow to start, so they go to one worker.
_GROUPS = {
    "chat model": tuple(
        f"tests/adapters/local/test_{name}.py" for name in ("answers", "choosing", "recursive_type", "endpoint")
    ),
    "encoders": tuple(f"tests/adapters/local/test_{name}.py" for name in ("classifier", "transformer", "encoder")),
    "browser": ("tests/lab/",),
    "kernels": ("tests/kernel/",),
}
_WITH_OWN_KERNELS = tuple(
    f"tests/kernel/test_{name}.py" for name in ("limits", "nbval", "papermill", "protocol", "reports")
)
# The longest go first, so that no worker is left alone with one at the end.
_LONGEST = (
    *("browser", "chat model", "tests/test_notebooks.py", "kernels", "tests/media/test_embedded.py"),
    *("tests/test_installation.py", "encoders", "tests/harnesses/", "tests/kernel/", "tests/store/", "tests/test_"),
)


def group_of(node_id):
    file = node_id.partition("::")[0]
    if file in _WITH_OWN_KERNELS:
        return file
    return next((name for name, paths in _GROUPS.items() if file.startswith(paths)), file)


def place_of(node_id):
    group = group_of(node_id)
    return next((place for place, start in enumerate(_LONGEST) if group.startswith(start)), len(_LONGEST))
