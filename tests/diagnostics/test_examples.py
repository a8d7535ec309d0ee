import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from evalreport import Accumulator, InputError, Report, evaluate, log_evaluation
from tests import data_generators
from tests.support import assert_input_error, import_or_skip

Y, Y_PRED, SCORES = data_generators.generate_predictions(400, 3)
TEXTS = [f"<i>secret text {index}</i>" for index in range(400)]


def extract_images(page):
    return [base64.b64decode(data) for data in re.findall(r';base64,([^"]+)"', page)]


@pytest.mark.parametrize("arguments", [{"scores": SCORES}, {"y_pred": Y_PRED}])
def test_error_groups_show_matching_rows_as_escaped_text(arguments):
    ignored = np.where(np.arange(400) % 7, Y, -100)
    report = evaluate(
        ignored,
        **arguments,
        ignore_label=-100,
        examples=TEXTS,
        baseline=evaluate(ignored, Y, ignore_label=-100),
    )
    error_groups = report._results.examples.error_groups
    assert len(error_groups) == 6
    for group in error_groups:
        for example in group.examples:
            assert (Y[example.row], Y_PRED[example.row], example.content.text) == (
                group.truth,
                group.predicted,
                TEXTS[example.row],
            )
    page = report.html()
    assert "<i>secret" not in page
    assert "&lt;i&gt;secret text" in page
    assert "but not by the baseline" in page
    if "scores" in arguments:
        assert report.mistakes["position"][0] in [group.examples[0].row for group in error_groups]


def test_mistakes_list_all_wrong_rows_by_confidence():
    baseline_predictions = data_generators.generate_scores(
        Y, 3, 0.8, np.random.default_rng(1)
    ).argmax(axis=1)
    frame = evaluate(
        Y, scores=SCORES, ids=np.arange(400) + 9, baseline=evaluate(Y, baseline_predictions)
    ).mistakes
    rows = frame["position"].to_numpy()
    assert sorted(rows) == np.flatnonzero(Y != Y_PRED).tolist()
    assert frame["score"].tolist() == pytest.approx(sorted(SCORES[rows].max(axis=1), reverse=True))
    assert (frame["id"] == rows + 9).all()
    assert (frame["broken"] == (baseline_predictions == Y)[rows]).all()
    binary = evaluate([0, 1, 1], scores=[0.7, 0.1, 0.9]).mistakes
    assert binary[["position", "true", "predicted", "score"]].to_numpy().tolist() == [
        [1, 1, 0, 0.9],
        [0, 0, 1, 0.7],
    ]
    multilabel_mistakes = evaluate([[1, 0], [1, 1]], [[0, 1], [1, 1]], task="multilabel").mistakes
    assert multilabel_mistakes[["true", "predicted"]].to_numpy().tolist() == [[(0,), (1,)]]


def test_only_displayed_images_are_read():
    y, y_pred, _ = data_generators.generate_predictions(1_000_000, 10)
    read_positions = []

    def load_image(position):
        read_positions.append(position)
        return np.random.default_rng(position).integers(256, size=(128, 128, 3), dtype=np.uint8)

    page = evaluate(y, y_pred, examples=load_image).html()
    assert len(read_positions) == len(set(read_positions)) == len(set(extract_images(page))) > 50
    assert len(page.encode()) < 1_000_000


def test_supported_example_types_are_rendered(tmp_path):
    torch, exif = import_or_skip("torch"), Image.Exif()
    exif[0x010F] = "secret camera"
    Image.new("RGB", (300, 200), "red").save(tmp_path / "a.jpg", exif=exif, comment="secret note")
    red = np.zeros((40, 40, 3)) + np.array([1, 0, 0])
    sources = [
        tmp_path / "a.jpg",
        str(tmp_path / "a.jpg"),
        Image.open(tmp_path / "a.jpg"),
        red,
        (torch.tensor(red).permute(2, 0, 1), 1),
    ]
    for source in sources:
        (image,) = extract_images(evaluate([0, 1], [1, 1], examples=[source] * 2).html())
        assert Image.open(io.BytesIO(image)).getpixel((5, 5)) == pytest.approx((255, 0, 0), abs=3)
        assert b"secret" not in image
    frame = pd.DataFrame({"city": ["Lyon", "Oslo"], "age": [31, 52]}, index=[7, 3])
    page = evaluate([0, 1], [1, 1], examples=frame).html()
    assert ("Lyon" in page, "<bdi>31<" in page, "Oslo" in page) == (True, True, False)
    unreadable_report = evaluate([0, 1], [1, 1], examples=[tmp_path / "none.png"] * 2)
    assert "could not be read (FileNotFoundError)" in unreadable_report.html()


@pytest.mark.parametrize("from_scores", [False, True])
def test_error_mask_marks_wrong_pixels(from_scores, tmp_path):
    y, y_pred = data_generators.generate_masks(8, 4, np.random.default_rng(0))
    y[:, :3] = 255
    arguments = (
        {"scores": np.eye(4)[y_pred].transpose(0, 3, 1, 2)} if from_scores else {"y_pred": y_pred}
    )
    evaluate(y, **arguments, task="segmentation", ignore_label=255, examples=y_pred).save(
        tmp_path / "r.json"
    )
    report = Report.load(tmp_path / "r.json")
    errors = np.asarray(Image.open(io.BytesIO(extract_images(report.html())[3])).convert("L"))
    worst = report._results.images.worst_images[0].name
    assert ((errors < 128) == ((y != y_pred) & (y != 255))[worst]).all()


def test_label_sets_have_examples():
    y, scores = data_generators.generate_label_sets(400, 4, np.random.default_rng(0))
    assert (
        "is a false positive"
        in evaluate(y, scores=scores, task="multilabel", examples=TEXTS)
        .html()
        .partition('id="examples"')[2]
    )


def test_artifacts_contain_row_content_only_with_examples(run, client, tmp_path):
    features = pd.DataFrame({"text": TEXTS, "amount": 123456.789 + np.arange(400)})
    for name, options in {"plain": {}, "shown": {"examples": features}}.items():
        log_evaluation(
            run, Y, scores=SCORES, slices=features, log_predictions=True, name=name, **options
        )
        artifact_directory = tmp_path / client.download_artifacts(
            run.info.run_id, name, str(tmp_path)
        )
        matching_files = [
            file.name
            for file in artifact_directory.iterdir()
            if re.search(rb"secret text|123\d{3}\.789", file.read_bytes())
        ]
        assert sorted(matching_files) == (["report.html", "report.json"] if options else [])


def test_cli_shows_example_column(command, tmp_path):
    pd.DataFrame({"y": Y, "y_pred": Y_PRED, "review": TEXTS}).to_csv(tmp_path / "p.csv")
    command("p.csv", "--example", "review", "-o", "report.html")
    assert "secret text" in (tmp_path / "report.html").read_text("utf-8")


def test_invalid_examples_are_rejected():
    assert_input_error("399", Y, Y_PRED, examples=TEXTS[1:])
    assert_input_error("of type str", Y, Y_PRED, examples="text")
    with pytest.raises(InputError, match="all rows at once"):
        Accumulator(labels=[0, 1], examples=TEXTS)


def test_every_error_cell_has_an_example_and_states_how_many_are_shown():
    y, y_pred, scores = data_generators.generate_predictions(4000, 20, 0.5)
    report = evaluate(y, scores=scores, examples=lambda index: f"text {index}")
    groups = report._results.examples.error_groups
    expected_cells = set(zip(y[y != y_pred], y_pred[y != y_pred], strict=True))
    assert {(group.truth, group.predicted) for group in groups if group.examples} == expected_cells
    assert len(expected_cells) > 300
    assert f"6 of {groups[0].row_count} rows shown" in report.html()


def test_cell_beyond_the_size_limit_says_so():
    def load_image(index):
        return np.random.default_rng(index).integers(256, size=(96, 96, 3), dtype=np.uint8)

    y, y_pred, _ = data_generators.generate_predictions(9000, 25, 0.3)
    page = evaluate(y, y_pred, examples=load_image).html()
    assert "Omitted to limit the file size" in page and len(page.encode()) < 1_000_000
    assert set(re.findall(r'data-cell="(.*?)"', page)) == set(re.findall(r'id="cell-(.*?)"', page))


@pytest.mark.parametrize("ids", [None, np.arange(400) % 2, [f"id {k}" for k in range(400)]])
def test_confident_errors_show_their_content(ids):
    report = evaluate(Y, scores=SCORES, ids=ids, examples=TEXTS)
    section = report.html().partition('id="confident-errors"')[2]
    expected_rows = np.argsort(-SCORES.max(axis=1) * (Y != Y_PRED))[:10]
    assert list(map(int, re.findall(r"secret text (\d+)", section))) == expected_rows.tolist()
