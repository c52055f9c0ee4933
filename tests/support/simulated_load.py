"""Runs the real handlers against a scripted provider on a clock that jumps, so that minutes of load take no time."""

import asyncio
import selectors
from dataclasses import dataclass, field

from kedi_lang.adapters.base import Adapter, Channel
from kedi_lang.calls import gate
from kedi_lang.calls.chain import ask_model
from kedi_lang.calls.context import CallContext
from kedi_lang.calls.pricing import price_of
from kedi_lang.calls.throttle import Throttle
from kedi_lang.model.call_errors import ModelCallError, SharedCallError
from kedi_lang.model.events import CallRecord
from kedi_lang.model.question import Answer, CallKind, Question, Recovery
from kedi_lang.model.usage import Usage

# Free, so that no list of prices has to be loaded.
MODEL = "local:simulated"
_SECONDS_TO_REFUSE = 0.003


class _Jumping(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for another"
        self.now += timeout
        return []


def on_a_jumping_clock(coroutine):
    asyncio.run(price_of(MODEL))
    gate._jitter.seed(1)
    selector = _Jumping()
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
        runner.get_loop().time = lambda: selector.now
        return runner.run(coroutine)


class TokenBucket:
    def __init__(self, rate, burst):
        self.rate, self._burst, self._tokens, self._filled_at = rate, burst, burst, None

    def admits(self, now):
        if self._filled_at is not None:
            self._tokens = min(self._burst, self._tokens + (now - self._filled_at) * self.rate)
        self._filled_at, has_token = now, self._tokens >= 1
        self._tokens -= has_token
        return has_token


@dataclass
class Provider(Adapter):
    """`refusal(prompt, now)` gives the error to raise, if any."""

    refusal: object = lambda prompt, now: None
    latency: float = 0.2
    sent: list = field(default_factory=list)
    paid: list = field(default_factory=list)
    in_flight: int = 0
    peak: int = 0

    async def generate(self, question, channel):
        self.sent.append(now := asyncio.get_running_loop().time())
        error = self.refusal(question.text, now)
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        await asyncio.sleep(_SECONDS_TO_REFUSE if error else self.latency)
        self.in_flight -= 1
        if error:
            raise error
        self.paid.append(question.text)
        return Answer(question.text, Usage(90, 10))

    async def ask(self, prompt, throttle, retries=None):
        async def adapter_for(question):
            return self

        question = Question(CallKind.RAW, (prompt,), model=MODEL, recovery=Recovery(retries, waits_out_outages=True))
        channel = Channel(CallRecord(None, 0.0), lambda event: None)
        return await ask_model(question, CallContext(channel, adapter_for, throttle))


@dataclass
class Outcome:
    seconds: float = 0.0
    done: int = 0
    failed: list = field(default_factory=list)
    stopped_by: Exception | None = None


def simulate(provider, rows, concurrency, retries=None):
    """As a job would ask: the prompts are the rows' numbers."""
    outcome, waiting = Outcome(), iter(range(rows))

    async def work(throttle):
        while outcome.stopped_by is None and (row := next(waiting, None)) is not None:
            try:
                await provider.ask(str(row), throttle, retries)
                outcome.done += 1
            except SharedCallError as error:
                outcome.stopped_by = error
            except ModelCallError:
                outcome.failed.append(row)

    async def job():
        throttle = Throttle(concurrency)
        await asyncio.gather(*(work(throttle) for _ in range(concurrency)))
        outcome.seconds = asyncio.get_running_loop().time()

    on_a_jumping_clock(job())
    return outcome
