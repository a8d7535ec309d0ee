import pickle

import pytest

from evalreport import TemplateError, evaluate
from evalreport.integrations.publisher import Publisher, StepResult
from evalreport.tracking.directory import DirectoryTracker


@pytest.mark.parametrize("attribute", ["notes", "missing"])
def test_hook_uses_templates_and_warns_on_error(attribute, tmp_path, caplog):
    (tmp_path / "report.html.j2").write_text(f"Custom {{{{ report.{attribute} }}}}")
    publisher = pickle.loads(pickle.dumps(Publisher(False, tmp_path)))
    result = StepResult(1, evaluate([0, 1, 1], [0, 1, 0], notes="text"))
    publisher.publish_final("eval", result, lambda: [DirectoryTracker(tmp_path)])
    page, is_valid = (tmp_path / "eval/report.html").read_text("utf-8"), attribute == "notes"
    assert page.startswith("Custom text" if is_valid else "<!DOCTYPE")
    assert ("report.html.j2, line 1" in caplog.text) != is_valid and "stale" not in caplog.text


def test_missing_directory_raises_before_training(tmp_path):
    with pytest.raises(TemplateError, match="not a directory"):
        Publisher(False, tmp_path / "absent")
