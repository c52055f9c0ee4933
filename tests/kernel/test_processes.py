"""Tables, interrupts and forked workers, which lean most on the kernel's version and on the system."""

import asyncio

import pytest

from tests.support.kernels import Kernel, interrupt_when

BERTH = "> adapter: direct\n@berth_of(ship) -> int:\n  >> The <ship> lies at berth [berth: int].\n  = `berth`"


def by_name_length(request):
    return {"berth": len(request.prompt.split()[1])}


def test_a_column_is_labelled_and_paid_for_once(kernel, provider):
    provider.script = by_name_length
    kernel.kedi(BERTH)
    kernel.python("import pandas\nships = pandas.DataFrame({'name': ['Tern', 'Puffin']}, index=[7, 3])")
    for _ in range(2):
        cell = kernel.python("ships['berth'] = berth_of.map(ships['name'])\nships['berth'].to_dict()", live=True)
        assert cell.text == "{7: 4, 3: 6}"
    assert len(provider.requests) == 2


def test_an_interrupted_job_goes_on_where_it_stopped(kernel, provider):
    async def script(request):
        await asyncio.sleep(100 * ("Skua" in request.prompt and len(provider.requests) == 2))
        return by_name_length(request)

    provider.script = script
    kernel.kedi(BERTH)
    job = "berth_of.map(['Eider', 'Skua'], concurrency=1)"
    watch = interrupt_when(kernel, lambda: len(provider.requests) == 2)
    assert kernel.python(job, watch=watch).reply["ename"] == "KeyboardInterrupt"
    assert kernel.python(job).text == "[5, 4]"
    assert len(provider.requests) == 3


def test_forked_workers_call_models_and_leave_the_cell_to_the_kernel(kernel, provider):
    provider.script, provider.latency = by_name_length, 0.3
    kernel.kedi(BERTH)
    forking = """
        import multiprocessing
        def work(ship):
            return berth_of(ship)
        first = berth_of("Auk")
        with multiprocessing.get_context("fork").Pool(2) as pool:
            berths = pool.map_async(work, ["Gannet", "Shag"]).get(30)
        first, berths, berth_of("Guillemot")
    """
    cell = kernel.python(forking, live=True)
    assert (cell.text, cell.stream("stderr"), cell.usage["calls"]) == ("(3, [6, 4], 9)", "", 2)


@pytest.mark.parametrize("set_up", ["pass", "del os.kill, os.killpg, os.getpgid"], ids=["posix", "as on windows"])
def test_a_message_interrupts_the_kernel(provider, tmp_path, set_up):
    provider.latency = 100
    with Kernel("kedi", tmp_path, **provider.env) as kernel:
        kernel.manager.kernel_spec.interrupt_mode = "message"
        kernel.python(f"import os\n{set_up}")
        watch = interrupt_when(kernel, lambda: provider.requests)
        assert kernel.kedi(f"{BERTH}\n= `berth_of('Tern')`", watch=watch).reply["ename"] == "KeyboardInterrupt"
        kernel.client.control_channel.send(kernel.client.session.msg("interrupt_request", {}))
        assert kernel.client.get_control_msg(timeout=30)["msg_type"] == "interrupt_reply"
        assert kernel.kedi("= still here").text == "still here"
