import multiprocessing
import os
import signal
import time

import pytest

from tilewire.errors import InputError
from tilewire_conformance.conform.parallel import Lost, Shard, run_jobs


def work(job):
    match job:
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "leave":
            os._exit(0)
        case "exit":
            raise SystemExit(0)
        case "raise":
            raise KeyError("gone")
        case "sleep":
            time.sleep(600)
        case "threads":
            return os.environ["OMP_NUM_THREADS"]
    print("chatter")
    return job * 2


def test_a_dead_worker_costs_only_its_own_job():
    results = dict(run_jobs(work, [1, "kill", 2, "leave", 3], workers=2))
    assert [results[index] for index in (0, 2, 4)] == [2, 4, 6]
    assert "signal 9" in results[1].cause
    assert results[3] == Lost("its worker process died with exit status 0")
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_job_that_raises_is_lost_and_what_it_prints_stays_off_stdout(workers, capfd):
    results = dict(run_jobs(work, ["raise", "exit", 4], workers=workers))
    assert "test_parallel.py" in results[0].cause
    assert "KeyError: 'gone'" in results[0].cause
    assert "SystemExit" in results[1].cause
    assert results[2] == 8
    printed = capfd.readouterr()
    assert (printed.out, printed.err) == ("", "chatter\n")


def test_workers_have_one_thread_and_stop_when_the_caller_does(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    results = run_jobs(work, ["sleep", "threads"], workers=2)
    assert next(results) == (1, "1")
    results.close()
    assert not multiprocessing.active_children()
    assert os.environ["OMP_NUM_THREADS"] == "7"


@pytest.mark.parametrize("total", [1, 3, 10, 12])
def test_shards_partition_the_jobs(total):
    parts = [Shard.parse(f"{n}/{total}").take(range(10)) for n in range(1, total + 1)]
    assert sorted(job for part in parts for job in part) == list(range(10))


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "1/0", "-1/2", "a/b", "", "1/2/3"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(InputError, match="expected I/N"):
        Shard.parse(text)
