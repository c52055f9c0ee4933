"""Runs each of `limit_cases` in a process of its own, which is killed if it passes a cap. Needs Linux."""

import asyncio
import json
import math
import os
import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.faults.capacity_cases import CPU_SECONDS
from tests.faults.limit_cases import CASES, MIB
from tests.support.fake_batches import FakeBatches
from tests.support.fake_provider import HttpError, Said, UseTools
from tests.support.kernels import isolated_environment

MOST_BYTES, MOST_CPU_SECONDS, MOST_SECONDS = 1024 * MIB, 90, 600


def try_limits(folder, size, seed):
    chosen = random.Random(seed).sample(list(CASES), math.ceil(len(CASES) * min(size, 1)))
    for number, name in enumerate(filter(chosen.__contains__, CASES)):
        (own := folder / str(number)).mkdir()
        with FakeBatches(_script) as provider:
            yield try_limit(name, own, provider)


def try_limit(name, folder, provider):
    variables = {"PYTHONPATH": str(Path(__file__).parents[2]), "KEDI_ADAPTER": "direct"}
    environment, cpu = isolated_environment(folder, **provider.env, **variables), sum(os.times()[2:4])
    command = [sys.executable, "-m", "tests.faults.limit_cases", name]
    with (folder / "log").open("w") as log:
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT)
    peak, passed_cap = _watch(process, CPU_SECONDS.get(name, MOST_CPU_SECONDS))
    if passed_cap or process.returncode:
        last_words = (folder / "log").read_text()[-300:]
        return f"{name}: {passed_cap or f'ended with status {process.returncode}'} {last_words}", False
    outcome = json.loads((folder / "outcome.json").read_text())
    peak, holds = max(peak, outcome["peak"]), CASES[name][1] in outcome["said"]
    figures = f"{name:<45} {peak / MIB:5.0f} MiB {sum(os.times()[2:4]) - cpu:5.1f} s of CPU"
    return figures if holds else f"{figures}: {outcome['said'][-300:]}", holds and peak <= MOST_BYTES


def _watch(process, most_cpu_seconds):
    """Gives the peak of the resident memory of the process and its children, and the cap that they passed, if any."""
    deadline, peak = time.monotonic() + MOST_SECONDS, 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(one.memory_info().rss for one in family))
            caps = {
                "memory": peak > MOST_BYTES,
                "CPU time": sum(sum(one.cpu_times()[:4]) for one in family) > most_cpu_seconds,
                "time": time.monotonic() > deadline,
            }
            if passed := next(filter(caps.get, caps), None):
                for one in family:
                    with suppress(psutil.NoSuchProcess):
                        one.kill()
                process.wait()
                return peak, f"passed the cap on {passed}"
        time.sleep(0.1)
    return peak, None


def _script(request):
    match request.prompts[0].partition("\n")[0][:10]:
        case "wait":
            raise HttpError(429, "come back later", {"Retry-After": "301"})
        case "look again":
            return UseTools(("look", {}))
        case "ramble":
            return Said(pieces=["a" * (MIB // 16)] * 32)
        case "spell":
            return {"output": "a" * 60 + "!"}
    match request.prompts[0].split(maxsplit=2):
        case ["use", "tools", turns]:
            return _next_turn(json.loads(turns), request.tool_results)
        case ["descend"] if request.tool_results:
            return request.tool_results[0]
        case ["descend"] if "delegate_task" in request.tools:
            return UseTools(("delegate_task", {"subagent": request.system.split()[0], "task": "descend"}))
        case ["descend"]:
            return "the bottom"
        case ["comment", _] if (turn := len(request.tool_results)) < 40:
            return Said("Looking.", finish="tool_calls", tool_calls=[(f"call_{turn}", "look", "{}")])
        case ["dawdle", *_]:
            return asyncio.sleep(5, "answered")
        case ["repeat", number]:
            return {"output": int(number)}
        case ["fail", status]:
            raise HttpError(int(status), "not now")
        case ["hang", _]:
            return asyncio.sleep(MOST_SECONDS, "answered")
    return "answered"


def _next_turn(turns, results):
    asked = 0
    for calls in turns:
        if asked == len(results):
            return UseTools(*calls)
        asked += len(calls)
    last = results[-1]
    return f"{len(results)} results, the last: {last if len(last) < 1800 else f'{last[:900]} ... {last[-900:]}'}"
