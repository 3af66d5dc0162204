"""A pytest plug-in for `integrations/run`: the engine's tests must run, and may not all be skipped."""

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if report.skipped:
        _, _, reason = report.longrepr
        report.outcome, report.longrepr = "failed", f"the engine can't be tested here. {reason}"
    return report


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.exitstatus == pytest.ExitCode.OK and "passed" not in reporter.stats:
        session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
