from tests.support.fake_provider import made_up, sure


def prepare(reader):
    reader.provider.script = lambda request: sure(0.7, refund=True) if "refund" in request.prompt else made_up(request)
