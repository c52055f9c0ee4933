from tests.support.fake_provider import made_up

_TESTS = "```python\nfrom solution import initials\ndef test_two_words():\n    assert initials('ada king') == 'AK'\n```"
_BODY = "```python\nreturn ''.join(word[0].upper() for word in name.split())\n```"


def prepare(reader):
    code = iter([_TESTS, _BODY])
    reader.provider.script = lambda request: next(code) if "first letter" in request.prompt else made_up(request)
