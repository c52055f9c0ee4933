"""Small jobs, and what they paid."""

from kedi_lang.runtime.cell import Cell, Observer

SAY = "> adapter: direct\n@say(text, extra: Any = `None`):\n  [said] << <text>\n  = <said>\n= `say`"


def cell(function):
    """`function`, with each call in a new cell."""

    def call(*arguments, **keywords):
        with Cell(Observer()):
            return function(*arguments, **keywords)

    return call


def paid(provider):
    """The prompts that were sent since the last look, sorted."""
    prompts, provider.requests = sorted(request.prompts[0] for request in provider.requests), []
    return prompts
