from tests.support.programs import run


def test_the_grammar_follows_a_type_that_names_itself(small):
    Box = run("~Box(colour, holds: list[Box])\n= `Box`")
    text = 'The stock is {"colour": "red", "holds": [{"colour": "blue", "holds": []}]}. Copied exactly, it is [box].'
    assert small.fill(text, {"box": Box}) == {"box": Box("red", [Box("blue", [])])}
