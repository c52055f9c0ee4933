"""A batch on the lean route, beside one that Pydantic AI writes and reads alone."""

from collections import Counter

import pytest

from kedi_lang.adapters.pydantic import lean, messages
from tests.support.batch_jobs import ROUTES, double_in, doubled, doubling, number_in
from tests.support.fake_provider import HttpError


@pytest.mark.parametrize("route", ["chat", "responses", "anthropic"])
def test_the_same_is_submitted_and_read(provider, session, route, monkeypatch):
    read, reply, outcomes = [], messages.reply, []
    monkeypatch.setattr(messages, "reply", lambda *given: read.append(1) or reply(*given))

    def script(request):
        asked[n := number_in(request)] += 1
        if n == 12 or (n == 13 and asked[n] == 1):
            raise HttpError(400 if n == 12 else 500, "no")
        return {"twice": "many"} if n == 14 and asked[n] == 1 else doubling(request)

    provider.script, double = script, double_in(session, ROUTES[route])
    for calls in (10**9, lean.CALLS_BEFORE_LEARNING):
        monkeypatch.setattr(lean, "CALLS_BEFORE_LEARNING", calls)
        asked, provider.batches[:], read[:] = Counter(), [], []
        results = double.map(range(16), batch=True, errors="keep", resume=False, concurrency=1)
        sent = [[request.body for request in batch.items.values()] for batch in provider.batches]
        outcomes.append((len(read), sent, str(results.pop(12)), results))
    (usual_reads, *usual), (lean_reads, *leanly) = outcomes
    assert leanly == usual and results == doubled([*range(12), 13, 14, 15]) and provider.sizes == [16, 2]
    assert lean_reads <= 4 < 16 <= usual_reads and provider.requests == []
