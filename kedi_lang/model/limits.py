"""The stated limits. Input past one is refused with an error that names it."""

MAX_SOURCE_BYTES = 10_000_000
MAX_PROMPT_BYTES = 20_000_000
MAX_NESTING = 100
MAX_CALL_DEPTH = 200
DEFAULT_LOOP_ITERATIONS = 10_000
DEFAULT_WORKERS = 8
