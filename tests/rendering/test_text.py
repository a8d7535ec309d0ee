from evalreport import evaluate


def test_text_report_lists_classes_and_escapes_control_characters():
    lines = [
        line.split()
        for line in str(evaluate(["a", "a", "b", "\x1b[2J"], ["a", "b", "b", "b"])).splitlines()
    ]
    assert ["a", "2", "1.00", "0.50", "0.67"] in lines
    assert any(line[:2] == [r"\x1b[2J", "1"] for line in lines)
