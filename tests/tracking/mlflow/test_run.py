import pytest
from mlflow.exceptions import MlflowException

from evalreport.tracking.mlflow.run import MlflowRun

CONFLICT = "UPDATE statement on table 'tags' expected to update 1 row(s); 0 were matched."


@pytest.mark.parametrize(
    ("messages", "succeeds"), [([CONFLICT] * 2, True), ([CONFLICT] * 3, False), (["denied"], False)]
)
def test_only_a_write_conflict_is_retried(client, run, monkeypatch, messages, succeeds):
    pending_messages, log_batch = list(messages), client.log_batch

    def fail_or_log(*arguments, **options):
        if pending_messages:
            raise MlflowException(pending_messages.pop())
        log_batch(*arguments, **options)

    monkeypatch.setattr(client, "log_batch", fail_or_log)
    mlflow_run = MlflowRun(run.info.run_id, client)
    if succeeds:
        mlflow_run.log_batch([], {"key": "value"})
    else:
        with pytest.raises(MlflowException):
            mlflow_run.log_batch([], {"key": "value"})
    assert ("key" in client.get_run(run.info.run_id).data.tags) == succeeds
