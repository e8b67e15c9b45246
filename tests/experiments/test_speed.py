import sys

import numpy as np
import pytest

from experiments import kept
from experiments.speed import inputs, scale
from experiments.timing import cost_of
from goalseg.errors import InputError
from goalseg.logs import read_log


@pytest.fixture(autouse=True)
def _own_build_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(kept, "BUILD", tmp_path)


def test_peak_memory_is_the_commands_own():
    held = np.ones(300 << 20, np.uint8)
    cost = cost_of(sys.executable, "-S", "-c", "b'x' * (100 << 20)")
    assert cost.finished and 100 < cost.megabytes < held.nbytes / 2**20 / 2


def test_a_run_is_stopped_at_its_limit_and_a_failure_is_an_error():
    assert not cost_of(sys.executable, "-c", "import time; time.sleep(600)", limit=0.1).finished
    with pytest.raises(InputError, match="failed: broken"):
        cost_of(sys.executable, "-c", "raise SystemExit('broken')")


@pytest.mark.parametrize("name", inputs.UNUSUAL)
def test_an_unusual_input_has_the_size_asked_for_and_its_truth(name):
    assert read_log(inputs.UNUSUAL[name](30)).table["goal"].count() == 30


def test_the_logs_for_scale_have_one_user_or_ten_statements_a_user():
    one, many = (read_log(make(3000)).table for make in (scale.one_user_log, scale.many_users_log))
    assert one["user"].value_counts()["count"].to_list() == [3000]
    assert many["user"].value_counts()["count"].to_list() == [10] * 300
