"""Concurrent writers on one run."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import mlflow
import pytest

from evalreport import Report, evaluate, log_evaluation
from evalreport.tracking.mlflow.run import MlflowRun
from tests.tracking.mlflow.support import ACCURATE, GATE, INACCURATE, assert_run_displays

PROCESS_COUNT = 4


def log_in_process(tracking_uri, run_id, barrier, worker_index, options):
    arguments = INACCURATE if worker_index % 2 else ACCURATE
    report = evaluate(*arguments[: 2 + worker_index // 2], require=GATE, title=str(worker_index))
    report.html()  # Imports the plotting libraries, so that the uploads overlap.
    barrier.wait(300)
    report.log(run_id, client=mlflow.MlflowClient(tracking_uri), log_predictions=True, **options)


@pytest.mark.slow
def test_concurrent_processes_leave_one_consistent_report(client, store):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "evalreport.tracking.upload", "sqlalchemy.orm"])
    scenarios = [[{}] * PROCESS_COUNT] * 2 + [
        [{"step": step} for step in (3, 1, 0, 2)],
        [{"name": name} for name in ("eval", "a", "b", "c")],
    ]
    with context.Manager() as manager, ProcessPoolExecutor(PROCESS_COUNT, context) as pool:
        barrier = manager.Barrier(PROCESS_COUNT)
        for scenario in scenarios:
            run_id = client.create_run(store[1]).info.run_id
            futures = [
                pool.submit(log_in_process, store[0], run_id, barrier, *item)
                for item in enumerate(scenario)
            ]
            for future in futures:
                future.result()
            run, loaded = MlflowRun(run_id, client), Report.load(run_id)
            assert_run_displays(run, loaded)
            assert loaded._record is not None
            assert run.read_file(run.tags["eval.report"].replace(".html", ".json"))
            assert not scenario[0] or loaded._results.title == "0"
            is_passed = loaded.passed and "name" not in scenario[0]
            assert run.tags["evalreport.gates"] == ["failed", "passed"][is_passed]
            assert "Incomplete" not in run.tags["mlflow.note.content"]


@pytest.mark.parametrize("steps", [(1, 2), (None, None)])
@pytest.mark.parametrize(
    ("request_name", "request_index"), [("upload_file", 0), *(("log_batch", k) for k in range(3))]
)
def test_writer_delayed_at_any_request(
    client, run, monkeypatch, steps, request_name, request_index
):
    is_paused, may_resume = threading.Event(), threading.Event()
    request, indices = getattr(MlflowRun, request_name), iter(range(1000))

    def delay_request(self, *arguments):
        if next(indices) == request_index:
            is_paused.set()
            may_resume.wait(300)
        return request(self, *arguments)

    monkeypatch.setattr(MlflowRun, request_name, delay_request)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(log_evaluation, run, *ACCURATE, require=GATE, step=steps[0])
        slow.add_done_callback(lambda _: is_paused.set())
        is_paused.wait()
        assert not slow.done(), slow.result()
        try:
            fast = log_evaluation(run, *INACCURATE[:2], require=GATE, step=steps[1])
            assert not Report.load(run).passed
        finally:
            may_resume.set()
        slow.result()
    snapshot, loaded = MlflowRun(run.info.run_id, client), Report.load(run)
    assert_run_displays(snapshot, loaded)
    assert snapshot.tags["evalreport.gates"] == ["failed", "passed"][loaded.passed]
    assert steps[0] is None or loaded.metrics == fast.metrics


def test_first_report_reads_and_writes_the_run_three_times(run, monkeypatch):
    requests = []

    def record_requests(name):
        request = getattr(mlflow.MlflowClient, name)

        def send_request(*arguments, **options):
            requests.append(name)
            return request(*arguments, **options)

        monkeypatch.setattr(mlflow.MlflowClient, name, send_request)

    for name in ("get_run", "log_batch", "set_tag", "delete_tag"):
        record_requests(name)
    log_evaluation(run, *ACCURATE, require=GATE)
    assert requests == ["get_run", "log_batch", "log_batch", "get_run", "log_batch", "get_run"]
