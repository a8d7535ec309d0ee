"""A pytest plugin that splits the suite into two runs: without and with the optional packages."""

from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--record-passed",
        type=Path,
        metavar="FILE",
        help="Write the node ids of the passed tests to FILE.",
    )
    parser.addoption(
        "--run-remaining",
        type=Path,
        metavar="FILE",
        help="Run only the tests that FILE does not list, and fail the run if one is skipped.",
    )


def pytest_collection_modifyitems(config, items):
    if path := config.getoption("--run-remaining"):
        passed_ids = set(path.read_text("utf-8").splitlines())
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed_ids])
        items[:] = [item for item in items if item.nodeid not in passed_ids]


def pytest_sessionfinish(session):
    config = session.config
    if hasattr(config, "workerinput"):  # An xdist worker has only a part of the results.
        return
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if path := config.getoption("--record-passed"):
        passed = reporter.stats.get("passed", [])
        path.write_text("".join(f"{report.nodeid}\n" for report in passed), "utf-8")
    if config.getoption("--run-remaining") and (skipped := reporter.stats.get("skipped")):
        reporter.line("")
        for report in skipped:
            reporter.line(f"Skipped in both runs: {report.nodeid} ({report.longrepr[2]})", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
