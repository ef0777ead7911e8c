import threading

import pytest

from agent.backend.stopwatch import Phase, Stopwatch
from agent.display.summaries import profile


def stopwatch_reading(*times):
    return Stopwatch(iter(times).__next__)


def test_a_phase_leaves_out_the_phases_inside_it_even_if_they_fail():
    timed = stopwatch_reading(0, 1, 11, 13)
    with timed(Phase.LEARNER), pytest.raises(KeyError), timed(Phase.ENVIRONMENTS):
        raise KeyError
    assert timed.seconds == {Phase.LEARNER: 3, Phase.ENVIRONMENTS: 10}


def test_other_threads_are_not_counted():
    timed, ran = stopwatch_reading(), []
    thread = threading.Thread(target=timed(Phase.ENVIRONMENTS)(lambda: ran.append(True)))
    thread.start()
    thread.join()
    assert (ran, timed.seconds) == ([True], {})


def test_the_table_starts_after_the_first_iteration():
    timed = stopwatch_reading(0, 7, 8, 11, 11)
    with timed(Phase.RECORDS):
        timed.count_iteration(500)
        assert "no profile" in profile(timed, 7)
        with timed(Phase.ENVIRONMENTS):
            pass
        timed.count_iteration(2000)
    assert profile(timed, 11).splitlines() == [
        "phase                               seconds   share  ms a step",
        "environments: stepping, resizing        3.0   75.0%      1.500",
        "logs and checkpoints                    1.0   25.0%      0.500",
        "training                                4.0  100.0%      2.000",
        "start-up and the first iteration        7.0",
    ]
