"""Production servers: PostgreSQL and S3 with workspaces, and basic authentication."""

import mlflow
import pytest

from evalreport import Report, log_evaluation
from tests import servers
from tests.support import import_or_skip, skip_unless
from tests.tracking.mlflow.sequences import check_sequence
from tests.tracking.mlflow.support import ACCURATE, GATE, INACCURATE, Y

pytestmark = pytest.mark.latest


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    skip_unless(servers.find_postgres_directory(), "PostgreSQL is not installed")
    import_or_skip("moto"), import_or_skip("psycopg2")
    with (
        servers.run_postgres_server() as backend,
        servers.run_s3_server(tmp_path_factory.mktemp("s3"), "runs") as environment,
        servers.run_mlflow_server(
            tmp_path_factory.mktemp("server"),
            "--enable-workspaces",
            backend=backend,
            artifacts="s3://runs/proxied",
            environment=environment,
        ) as url,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in environment.items():
            patch.setenv(name, value)
        yield mlflow.MlflowClient(url)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [100, 101])
def test_call_sequences_on_postgresql_and_s3(deployment, monkeypatch, seed):
    check_sequence(deployment, deployment.create_run("0").info.run_id, monkeypatch, seed)


def test_call_sequence_with_direct_s3_access(deployment, client, monkeypatch, tmp_path):
    run = client.create_run(client.create_experiment(tmp_path.name, "s3://runs/direct"))
    check_sequence(client, run.info.run_id, monkeypatch, 102)


def test_search_does_not_match_retired_gate(deployment):
    run = deployment.create_run(deployment.create_experiment("search"))

    def has_match(condition):
        return bool(deployment.search_runs([run.info.experiment_id], condition))

    log_evaluation(run, *ACCURATE, client=deployment, require=GATE)
    assert has_match("metrics.`eval/gates_passed` = 1") and has_match(
        "tags.`eval.gates` = 'passed'"
    )
    log_evaluation(run, *INACCURATE[:2], client=deployment)
    for condition in ("gates_passed` = 1", "gates_passed` = 0", "log_loss` < 9"):
        assert not has_match(f"metrics.`eval/{condition}")
    assert not has_match("tags.`eval.gates` = 'passed'")


@pytest.mark.slow
def test_overview_shows_verdict_and_links_to_report(deployment, client, browser, tmp_path):
    mlflow.set_tracking_uri(deployment.tracking_uri)
    mlflow.create_workspace("team-a")
    mlflow.set_workspace("team-a")
    try:
        run = deployment.create_run(deployment.create_experiment("churn"), run_name="candidate")
        options = {
            "require": 'recall_by_class/"<b>_a_" > 0.8',
            "primary_metric": "recall_by_class/<b>_a_",
        }
        log_evaluation(
            run,
            *([["<b>_a_", "b", "c"][k] for k in side] for side in (Y, Y[::-1])),
            step=3,
            **options,
        )
        summary = mlflow.artifacts.load_text(f"runs:/{run.info.run_id}/eval/step-3/summary.md")
    finally:
        mlflow.set_workspace(None)
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    route = (
        f"{deployment.tracking_uri}/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
    )
    page.goto(f"{route}?workspace=team-a")
    link = page.get_by_role("link", name="Open the report (step 3)")
    link.wait_for(timeout=90_000)
    page.screenshot(path=tmp_path / "overview.png")
    text = link.locator("xpath=../..").inner_text()
    assert (
        text.startswith("Do not ship: the gate failed. Recall of “<b>_a_” 0.")
        and "evalreport" not in text
    )
    with page.expect_popup(timeout=10_000) as from_overview:
        link.click()
    from_summary = browser.new_page()
    from_summary.goto(summary.partition("[The full report](")[2].partition(")")[0])
    for opened in (from_overview.value, from_summary):
        verdict = opened.frame_locator("iframe[src^='blob:']").locator(".verdict strong")
        assert verdict.inner_text(timeout=40_000) == "Do not ship: the gate failed"


@pytest.mark.slow
def test_user_without_delete_permission(tmp_path, client, capfd):
    settings = tmp_path / "auth.ini"
    settings.write_text(
        f"[mlflow]\ndefault_permission = EDIT\ndatabase_uri = sqlite:///{tmp_path}/auth.db\n"
        "admin_username = admin\nadmin_password = the-admins-password\n"
    )
    environment = {
        "MLFLOW_AUTH_CONFIG_PATH": str(settings),
        "MLFLOW_FLASK_SERVER_SECRET_KEY": "key",
    }
    with servers.run_mlflow_server(
        tmp_path, "--app-name", "basic-auth", environment=environment
    ) as url:
        from mlflow.server.auth.client import AuthServiceClient

        admin = AuthServiceClient(url.replace("//", "//admin:the-admins-password@"))
        admin.create_user("editor", "the-editors-password")
        editor = mlflow.MlflowClient(url.replace("//", "//editor:the-editors-password@"))
        run_id = editor.create_run("0").info.run_id
        log_evaluation(run_id, *ACCURATE, client=editor, require=GATE, log_predictions=True)
        for _ in range(2):
            log_evaluation(run_id, *INACCURATE[:2], client=editor, require=GATE)
        assert editor.get_run(run_id).data.metrics["eval/gates_passed"] == 0
        assert not Report.load(run_id, client=editor).passed
        sizes = {item.path: item.file_size for item in editor.list_artifacts(run_id, "eval")}
    assert [bool(size) for path, size in sizes.items() if "staged" in path] == [False]
    stderr = capfd.readouterr().err
    assert "eval/roc.png is left from an earlier report" in stderr and "password" not in stderr
