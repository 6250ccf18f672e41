"""Several devices in one process, and two real processes."""

import json
import os
import signal

import numpy as np
import pytest

import backtilt as bt
from tests.pde.known import exact_wave, wave
from tests.pde.sharing.launch import endings, free_address, started
from tests.pde.sharing.member import COSINE, cosine

MEMBER = ["-m", "tests.pde.sharing.member"]
WAVE = exact_wave(0, np.array([0.2, -0.4, 1.0]))
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def job(folder, cases, processes=2, devices=1):
    address = free_address()
    places = [[address, processes, rank] for rank in range(processes)] if processes > 1 else [["local"]]
    return started([[*MEMBER, folder, cases, *place] for place in places], devices)


def results(folder, children):
    for code, _, messages in endings(children):
        assert code == 0, messages
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(len(children))]


def answers(folder, cases, processes, devices):
    """Which all processes must agree on."""
    with job(folder, cases, processes, devices) as children:
        found = results(folder, children)
    for each in found:
        for answer in each.values():
            if isinstance(answer, dict):
                del answer["seconds"]
    assert all(each == found[0] for each in found)
    return found[0]


def check(answer, truth, alone=None):
    half_width = (answer["high"] - answer["low"]) / 2
    assert answer["status"] == "converged"
    assert abs(answer["value"] - truth) <= 2 * half_width
    if alone:
        assert abs(answer["value"] - alone.estimate.value) <= 1.5 * (half_width + alone.estimate.half_width)


def check_shards(folder, count):
    """Each did a fair part, and no path on any has the noise of another."""
    shards = []
    for path in folder.glob("*.npz"):
        with np.load(path) as file:
            shards += file.values()
    rows = np.concatenate(shards)
    assert len(shards) == count
    assert min(map(len, shards)) > len(rows) / count / 2
    assert len(np.unique(rows, axis=0)) == len(rows)


@pytest.fixture(scope="module")
def plain_alone():
    return bt.solve(cosine(), "monte-carlo", rtol=2e-5)


@pytest.mark.parametrize(("processes", "devices", "name"), [(1, 2, "2 × cpu"), (2, 1, "2 × cpu in 2 processes")])
def test_sobol_points_are_shared_out(tmp_path, plain_alone, processes, devices, name):
    answer = answers(tmp_path, "plain", processes, devices)["plain"]
    check(answer, COSINE, plain_alone)
    check_shards(tmp_path, 2)
    assert answer["device"] == name


@pytest.mark.slow
@pytest.mark.parametrize(("processes", "devices"), [(1, 3), (2, 2)])
def test_the_deep_method_at_a_point(tmp_path, processes, devices):
    answer = answers(tmp_path, "deep", processes, devices)["deep"]
    check(answer, WAVE[0], bt.solve(wave(), "deep"))
    check_shards(tmp_path, processes * devices)
    assert answer["gradient"] == pytest.approx(WAVE[1], abs=0.005)
    assert answer["history"][-1]["value"] == pytest.approx(WAVE[0], rel=0.03)


@pytest.mark.slow
def test_the_deep_method_over_a_region(tmp_path):
    answer = answers(tmp_path, "region", 2, 1)["region"]
    check(answer, 0.5)
    check_shards(tmp_path, 2)
    assert answer["error"] < 1.2 * answer["region_error"]["value"]["high"] <= 0.012


@pytest.mark.slow
def test_a_bound_that_needs_a_trained_tilt(tmp_path):
    lower, upper = answers(tmp_path, "bound", 2, 1)["bound"]
    check(lower, -4)  # a standard normal's mean moves by √(2η)
    check(upper, 4)
    check_shards(tmp_path, 2)


@pytest.mark.slow
def test_methods_that_are_not_shared_out_follow_one_clock(tmp_path):
    grid, picard = answers(tmp_path, "unshared", 2, 1)["unshared"]
    assert (grid["status"], grid["value"]) == ("limit", pytest.approx(COSINE, rel=1e-4))
    check(picard, COSINE)


@pytest.mark.slow
def test_what_goes_wrong_in_one_process_is_raised_in_all(tmp_path):
    with job(tmp_path, "mishaps") as children:
        first, second = (each["mishaps"] for each in results(tmp_path, children))
    assert first[:5] == second[:5]
    problem, seed, unfit, failure, value, deserted = first
    assert problem.startswith("ClusterError: process 1 failed with InputError: problem: the problem's terminal is not")
    assert "process 0 has seed 0, and process 1 has seed 1" in seed
    assert unfit.startswith("Unfit: method: monte-carlo needs")
    assert failure == "ClusterError: process 1 failed with MemoryError: no room"
    assert value == pytest.approx(COSINE, rel=2e-3)
    assert deserted.startswith("ClusterError: process 1 stopped before the run was over")


@posix
@pytest.mark.slow
@pytest.mark.parametrize("rank", [0, 1])
def test_ctrl_c_in_one_process_gives_all_the_interval_so_far(tmp_path, rank):
    with job(tmp_path, "endless") as children:
        assert [child.stdout.readline() for child in children] == ["under way\n"] * 2
        children[rank].send_signal(signal.SIGINT)
        for each in results(tmp_path, children):
            assert (each["endless"]["status"], each["endless"]["value"]) == ("limit", pytest.approx(COSINE, rel=0.01))


@pytest.mark.slow
@pytest.mark.parametrize("rank", [0, 1])
def test_a_lost_process_ends_the_other(tmp_path, rank):
    with job(tmp_path, "endless") as children:
        assert children[rank].stdout.readline() == "under way\n"
        children[rank].kill()
        code, _, messages = endings(children)[1 - rank]
    assert code != 0
    assert "another task died" in messages or "contact with the coordinator" in messages
