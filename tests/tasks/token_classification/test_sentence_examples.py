"""The error breakdown, and the mistaken sentences on the page."""

import pytest

from evalreport import Report
from tests.tasks.token_classification.tagged_sentences import evaluate_tags

TRUE_TAGS = ["B-PER", "I-PER", "O"]
WORDS = ["Ada", "<b>", "wrote"]


@pytest.mark.parametrize(
    ("predicted", "title", "true_counts", "predicted_counts"),
    [
        ("B-PER O O", "Boundary errors", [0, 1, 0, 0, 0], [0, 1, 0, 0, 0]),
        ("B-LOC B-PER O", "Boundary errors", [0, 1, 0, 0, 0], [0, 1, 0, 1, 0]),
        ("B-LOC I-LOC O", "Type errors", [0, 0, 1, 0, 0], [0, 0, 1, 0, 0]),
        ("O B-LOC I-LOC", "Type and boundary errors", [0, 0, 0, 1, 0], [0, 0, 0, 1, 0]),
        ("O O O", "Missed entities", [0, 0, 0, 0, 1], [0, 0, 0, 0, 0]),
        ("B-PER I-PER B-PER", "Spurious entities", [1, 0, 0, 0, 0], [1, 0, 0, 0, 1]),
    ],
)
def test_each_error_has_one_kind(predicted, title, true_counts, predicted_counts):
    results = evaluate_tags([TRUE_TAGS], [predicted.split()], examples=[WORDS])._results
    assert results.entities.true_counts.sum(axis=0).tolist() == true_counts
    assert results.entities.predicted_counts.sum(axis=0).tolist() == predicted_counts
    assert [group.title for group in results.examples.sentence_groups] == [title]


@pytest.mark.parametrize("example", [WORDS, " ".join(WORDS), ["[CLS]", *WORDS], {"tokens": WORDS}])
def test_page_marks_the_spans_of_aligned_words(example, tmp_path):
    y, y_pred = [[-100], [-100, *TRUE_TAGS]], [["O"], ["O", "B-PER", "O", "O"]]
    evaluate_tags(y, y_pred, examples=["", example]).save(tmp_path / "report.json")
    page = Report.load(tmp_path / "report.json").html()
    assert '<mark class="wrong">Ada &lt;b&gt; <small>PER ✗' in page
    assert '<mark class="wrong">Ada <small>PER ✗' in page


def test_unaligned_text_is_shown_beside_token_numbers():
    page = evaluate_tags([TRUE_TAGS], [["O"] * 3], examples=["two words"]).html()
    assert "numbered. two words" in page and "#0 #1 <small>PER" in page


def test_long_sentence_is_cropped_around_the_error():
    y = [["O"] * 500 + ["B-PER"] + ["O"] * 500]
    report = evaluate_tags(y, [["O"] * 1001], examples=[list(map(str, range(1001)))])
    (example,) = report._results.examples.sentence_groups[0].examples
    (span,) = example.true_spans
    assert example.tokens[span.start : span.stop] == ("500",) and len(example.tokens) == 62


def test_page_with_no_entity_has_no_entity_section():
    page = evaluate_tags([["O"]] * 9, [["O"]] * 9, labels=["O", "B-PER"]).html()
    assert "Token accuracy" in page and 'id="entities"' not in page


def test_mistakes_lists_sentences_with_their_tags():
    mistakes = evaluate_tags([["O"], TRUE_TAGS], [["O"], ["O"] * 3]).mistakes
    assert mistakes["true"].tolist() == [TRUE_TAGS]
