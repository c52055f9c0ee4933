from tests.support.fake_provider import UseTools, made_up
from tests.support.programs import run


def prepare(reader):
    reader.ways_by_note["the model sends this"] = _answer_the_first_program_with


def _answer_the_first_program_with(reader, code):
    """Prints what the model gets back from the sandbox."""
    calls = iter([("get_tool_schema", {"tool_names": ["depth"]}), ("execute_code", {"code": code})])
    reader.provider.script = lambda request: UseTools(call) if (call := next(calls, None)) else made_up(request)
    run(reader.blocks[0].code)
    print(reader.provider.requests[-1].tool_results[-1])
