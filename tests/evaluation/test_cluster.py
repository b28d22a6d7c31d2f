import os
import socket
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

from talkprint import Gallery, TalkprintError, read_corpus
from talkprint.cluster import Cluster
from talkprint.degradations import parse_condition
from talkprint.evaluation import evaluate
from talkprint.training.feature_cache import FeatureCache

LOOPBACK_OPTIONS = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "threads_per_worker": 1,
    "scheduler_kwargs": {"dashboard": False},
}


@pytest.fixture(scope="module")
def scheduler():
    with LocalCluster(n_workers=2, silence_logs=50, **LOOPBACK_OPTIONS) as cluster:
        yield cluster.scheduler_address


def test_shared_object_is_transferred_once(scheduler):
    shared = {"weights": [1, 2, 3]}
    jobs = [(shared, [index]) for index in range(20)]
    with Client(scheduler, set_as_default=False) as client:
        results = Cluster(address=scheduler).map(lambda job: job, jobs, "")
        assert next(results) == jobs[0]
        assert list(results) == jobs[1:]
        transitions = client.run_on_scheduler(
            lambda dask_scheduler: list(dask_scheduler.transition_log)
        )
    shared_keys = {transition[0] for transition in transitions if "share_object" in transition[0]}
    assert len(shared_keys) == 2  # the function and `shared`


def test_scheduler_without_talkprint_is_rejected(scheduler, monkeypatch):
    monkeypatch.setitem(sys.modules, "talkprint", None)  # the scheduler runs in this process
    with pytest.raises(TalkprintError, match="not installed on the scheduler"):
        list(Cluster(address=scheduler).map(abs, [1], ""))


def test_cluster_enrollment_matches_local_enrollment(run, scheduler, corpus, entries, tmp_path):
    rows = "".join(f"{entry.id},{entry.id[0]}\n" for entry in entries[:6:3])
    (corpus / "two.csv").write_text(f"path,speaker\n{rows}")
    with chdir(corpus):
        for name, options in ("local", []), ("remote", ["--scheduler", scheduler]):
            arguments = "--from=two.csv", "--force", "--gallery", tmp_path / name, *options
            assert run("enroll", *arguments)[0] == 0
    local, remote = (Gallery(tmp_path / n).identify(entries[0].clip) for n in ("local", "remote"))
    assert [c.llr for c in remote.ranking] == pytest.approx(
        [c.llr for c in local.ranking], abs=1e-6
    )


def test_cluster_results_match_local_results_after_worker_death(scheduler, corpus, cache):
    killed_pids = []

    def kill_one_worker(results, count, label):
        for i, result in enumerate(results):
            if (label, i) == ("Reading probes", 0):
                with Client(scheduler, set_as_default=False) as client:
                    killed_pids.append(min(client.run(os.getpid).values()))
                os.kill(killed_pids[0], 9)
            yield result

    with chdir(corpus):  # the workers have a different working directory
        entries = read_corpus(".")
        conditions = [parse_condition(c, babble=[Path("0-0.mp4")]) for c in ("babble@20", "clean")]
        local = evaluate(entries, conditions=conditions, cache=cache)
        cluster = Cluster(progress=kill_one_worker, address=scheduler)
        remote = evaluate(
            entries, conditions=conditions, cache=FeatureCache(Path(".c")), workers=cluster
        )
        assert any(Path(".c").iterdir())
    assert killed_pids and not remote.problems
    for expected, actual in zip(local.results, remote.results, strict=True):
        assert actual.scores.values == pytest.approx(expected.scores.values, abs=1e-6, nan_ok=True)
        assert actual.verdicts == expected.verdicts


def test_nested_relative_path_is_resolved(scheduler, corpus):
    with chdir(corpus):
        cluster, jobs = Cluster(address=scheduler), [(read_corpus("."),)]
        (exists,) = cluster.map(lambda job: job[0][0].clip.exists(), jobs, "")
    assert exists


def test_unreachable_or_workerless_scheduler_is_rejected():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(TalkprintError, match="no Dask scheduler answers"):
            list(Cluster(address=address, timeout=0.3).map(abs, [1], ""))
    with LocalCluster(n_workers=0, **LOOPBACK_OPTIONS) as idle:
        cluster = Cluster(address=idle.scheduler_address, timeout=1)
        with pytest.raises(TalkprintError, match="no workers"):
            list(cluster.map(abs, [1], ""))


def test_missing_dask_error_names_install_command(run, corpus, scheduler, monkeypatch):
    monkeypatch.delitem(sys.modules, "talkprint.cluster")
    monkeypatch.setitem(sys.modules, "distributed", None)
    status, _, err = run("evaluate", corpus, "--scheduler", scheduler)
    assert status == 2 and "pip install '.[dask]'" in err
