"""Threads, forks, signals and instruction sets."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anear
from oracle import assert_same, recall, true_scores


def test_threads_share_an_index(index, queries):
    with ThreadPoolExecutor(8) as pool:
        for hits in pool.map(index.search, [queries] * 16):
            assert_same(hits, index.search(queries))


def test_other_threads_run_during_a_build(rows):
    started, steps = threading.Event(), []

    def progress(step, fraction):
        steps.append((step, fraction))
        started.set()

    # With the GIL held, and no forced switches, this thread could not wake before the build was over.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        builder = threading.Thread(target=anear.build, args=[rows], kwargs={"progress": progress})
        builder.start()
        started.wait()
        assert builder.is_alive()
        builder.join()
    finally:
        sys.setswitchinterval(interval)
    assert steps and all(step and 0 <= fraction <= 1 for step, fraction in steps)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_search_fork_search(index, rows, queries):
    before = index.search(queries)

    def in_child():
        assert_same(index.search(queries), before)
        assert_same(anear.build(rows).search(queries), before)

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_an_exception_in_the_callback_stops_the_build(rows):
    with pytest.raises(ZeroDivisionError):
        anear.build(rows, progress=lambda step, fraction: 1 / 0)


@pytest.mark.parametrize(
    "work",
    [
        "anear.build(rows)",
        "anear.build(rows, spec='flat/f32').search(rows, exact=True)",
        "anear.build(rows.reshape(-1, 2000), spec='flat/pq(2)')",
    ],
)
def test_ctrl_c_stops_long_work(work):
    # Either would take far longer than the time allowed.
    program = f"""
import numpy, anear, signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts deaf to it
rows = numpy.random.default_rng(0).random((1_000_000, 64), numpy.float32)
print(flush=True)
{work}
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        try:
            child.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(1)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=10)[1]
        finally:
            child.kill()


def run_at_level(level, program, folder):
    environment = os.environ | {"ANEAR_SIMD": level}
    return subprocess.run(
        [sys.executable, "-c", program],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )


def test_the_portable_level_builds_and_reads(index, rows, queries, tmp_path):
    index.save(tmp_path / "fast")
    np.savez(tmp_path / "data", rows=rows, queries=queries)
    program = """
import numpy, anear
data = numpy.load("data.npz")
anear.build(data["rows"]).save("portable")
index = anear.load("fast")
assert index.info()["simd"] == "portable"
numpy.save("ids", index.search(data["queries"]).ids)
"""
    assert run_at_level("portable", program, tmp_path).stderr == ""
    assert (np.load(tmp_path / "ids.npy") == index.search(queries).ids).mean() > 0.99
    assert (
        recall(anear.load(tmp_path / "portable").search(queries), true_scores(rows, queries, "cosine"))
        >= 0.94
    )


def test_an_unknown_level_is_refused(tmp_path):
    assert (
        "this CPU runs only: portable"
        in run_at_level("mmx", "import anear; anear.build([[1]])", tmp_path).stderr
    )
