from evalreport.tracking.credentials import format_redacted_error, redact_credentials
from evalreport.tracking.mlflow.links import build_absolute_url


def test_token_with_trailing_newline_is_redacted(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "tok123456\n")
    assert "tok123456" not in format_redacted_error(ValueError(repr("Bearer tok123456\n")))


def test_odbc_connection_string_is_redacted():
    uri = "mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Dpw99"
    assert redact_credentials(uri, uri) == "mssql+pyodbc:///?odbc_connect=***"


def test_link_keeps_host_that_equals_the_password(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "mlflow")
    assert build_absolute_url("https://me:pw@mlflow.example", "#/x") == "https://mlflow.example/#/x"
