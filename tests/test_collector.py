import gc

import pytest

from kedi_lang.system.collector import collecting_seldom


@pytest.fixture(autouse=True)
def thresholds():
    before = gc.get_threshold()
    gc.set_threshold(700, 11, 12)
    yield
    gc.set_threshold(*before)


def test_the_threshold_comes_back_in_whatever_order_the_work_ends():
    first, second = collecting_seldom(9000), collecting_seldom(2000)
    first.__enter__()
    second.__enter__()
    assert gc.get_threshold() == (9000, 11, 12)
    first.__exit__(None, None, None)
    assert gc.get_threshold() == (2000, 11, 12)
    second.__exit__(None, None, None)
    assert gc.get_threshold() == (700, 11, 12)


@pytest.mark.parametrize("users", [0, 50_000])
def test_a_user_who_collects_less_or_never_is_left_alone(users):
    gc.set_threshold(users)
    with collecting_seldom(9000):
        assert gc.get_threshold()[0] == users
    assert gc.get_threshold()[0] == users
