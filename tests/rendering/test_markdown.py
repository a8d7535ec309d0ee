from markdown_it import MarkdownIt

from evalreport import evaluate
from tests.data_generators import generate_predictions
from tests.support import MARKUP_LABELS, render_report


def test_markdown_keeps_labels_as_text():
    for label in [*MARKUP_LABELS, "[a](b)", "*x*", "`c`", "$5-$10", "a\n# b"]:
        report = evaluate(
            [label, label, "z"],
            [label, label, label],
            pos_label=label,
            title=label,
            primary_metric=f"recall_by_class/{label}",
        )
        tokens = MarkdownIt("commonmark").enable("table").parse(render_report(report, ".md"))
        inline = [child for token in tokens for child in token.children or []]
        assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
        strong_count = sum(child.type == "strong_open" for child in inline)
        assert strong_count == 1 + len(report.findings)  # The verdict and each severity.
        assert f"Recall of “{label}”".replace("\n", r"\n") in [child.content for child in inline]


def test_the_summary_stays_short_at_any_number_of_classes():
    arguments = generate_predictions(20_000, 1000)[:2]
    summary = render_report(
        evaluate(*arguments, baseline=evaluate(*arguments), require="accuracy > 0.99"), ".md"
    )
    assert len(summary) < 2500 and "**Do not ship" in summary and "| failed |" in summary
