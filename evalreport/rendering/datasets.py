"""A comparison of data sets as a page, as Markdown and as plain text."""

import re
from typing import Any

from evalreport.rendering.comparison_parts import (
    build_other_metrics_table,
    format_metric_name,
    make_estimate_cell,
    make_name_cell,
    quote_name,
)
from evalreport.rendering.environment import get_environment
from evalreport.rendering.summary import TONE_BY_VERDICT, describe_prevalence
from evalreport.rendering.table import Cell, Table
from evalreport.rendering.text import render_table, wrap_text
from evalreport.results.datasets import DatasetResults, DatasetRow
from evalreport.utils import formatting

TITLE = "Data set comparison"
_NAME_HEADER = "Data set"
_MAX_CLASS_COLUMNS = 8
_TRAINING_SET_NAME = re.compile(r"(?<![a-z])train(ing)?(?![a-z])", re.IGNORECASE)
_VERDICT_TEXT = {"better": "Better", "worse": "Worse", "unclear": "Not significant"}


def _join_names(rows: list[DatasetRow]) -> str:
    """Return the quoted names of `rows` as a phrase, abbreviated if there are more than three."""
    return formatting.join_items([quote_name(row.name) for row in rows], 3)


def format_summary(comparison: DatasetResults) -> str:
    """Return a sentence on the largest significant drop, or on the absence of one.

    If no data set could be tested, the sentence says that instead.
    """
    first, *others = comparison.rows
    title = comparison.reference.get_metric_title(comparison.metric_key)
    if drop := comparison.largest_drop:
        value, first_value = (
            formatting.format_number(row.value, comparison.reference.digits)
            for row in (drop, first)
        )
        return (
            f"{title} is significantly worse on {quote_name(drop.name)} than on "
            f"{quote_name(first.name)}: {value} against {first_value}."
        )
    if tested := [row for row in others if not row.untested_reason]:
        names = formatting.join_items([quote_name(row.name) for row in tested], 3, "or")
        if len(tested) > 3:
            qualifier = "other" if len(tested) == len(others) else "tested"
            names = f"any of the {len(tested)} {qualifier} data sets"
        return f"{title} is not significantly worse on {names} than on {quote_name(first.name)}."
    return f"{title} could not be tested against {quote_name(first.name)}."


def _list_details(comparison: DatasetResults) -> list[str]:
    """Return sentences on the other differences, and on the choice of the metric."""
    (first, *others), drops, reference = comparison.rows, comparison.drops, comparison.reference
    sentences = []
    if len(drops) > 1:
        sentences.append(
            f"That is the largest of {len(drops)} significant drops, of which the first is on "
            f"{quote_name(drops[0].name)}."
        )
    if drops and _TRAINING_SET_NAME.search(first.name):
        sentences.append(
            "A drop from the training set indicates overfitting, or a distribution shift."
        )
    if gains := [row for row in others if row.verdict == "better"]:
        sentences.append(f"It is significantly better on {_join_names(gains)}.")
    if untested := [row for row in others if row.untested_reason]:
        sentences.append(f"There is no test for {_join_names(untested)}.")
    if shifted := [row for row in others if row.has_different_class_shares]:
        sentences.append(f"The class shares differ significantly on {_join_names(shifted)}.")
    if comparison.replaced_key:
        sentences.append(
            f"{reference.get_metric_title(comparison.replaced_key)} depends on them, so "
            f"{format_metric_name(reference, comparison.metric_key)} is compared instead."
        )
    return sentences


def _list_facts(comparison: DatasetResults) -> list[str]:
    """Return short phrases on the model, the task and the data sets."""
    reference = comparison.reference
    schema = reference.schema
    facts = [
        formatting.format_quantity(len(comparison.rows), "data set"),
        schema.task.get_title(schema.is_binary),
    ]
    if prevalence := describe_prevalence(schema):
        facts.append(f"values reweighted to {prevalence}")
    if reference.run and reference.run.model_description:
        facts.append(f"model {formatting.truncate(reference.run.model_description, 60)}")
    return [*facts, f"compared {comparison.comparison_date}"]


def _build_metric_table(comparison: DatasetResults) -> Table:
    """Build the table of each data set's value, difference and verdict."""
    reference, rows = comparison.reference, comparison.rows
    headers = [_NAME_HEADER, reference.get_metric_title(comparison.metric_key)]
    table = Table(TITLE, [*headers, "Difference", "Verdict"], reference.digits)
    for row in rows:
        size = formatting.format_quantity(row.unit_count, reference.schema.task.unit_noun)
        value = make_estimate_cell(table, row.value, row.low, row.high)
        difference, verdict = Cell(""), Cell("Reference")
        if row is not rows[0]:
            difference = make_estimate_cell(
                table, row.difference, row.difference_low, row.difference_high, signed=True
            )
            verdict = Cell(_VERDICT_TEXT[row.verdict], tone=TONE_BY_VERDICT[row.verdict])
        if row.untested_reason:
            verdict = Cell("Not tested", footnote_number=table.add_footnote(row.untested_reason))
        table.rows.append([make_name_cell(row.name, size), value, difference, verdict])
    table.add_plot_column(2, [(row.value, row.low, row.high) for row in rows], rows[0].value)
    return table


def _describe_method(comparison: DatasetResults) -> str:
    """Return the note under the metric table."""
    note = (
        "Ranges are 95% confidence intervals. Differences are relative to "
        f"{quote_name(comparison.rows[0].name)}."
    )
    if len(comparison.rows) > 2:
        note += " Verdicts are corrected for multiple comparisons (Holm), and intervals are not."
    return note


def _rank_classes(comparison: DatasetResults) -> list[str]:
    """Return the names of all classes, by decreasing range of their share."""
    rows = comparison.rows
    names = dict.fromkeys(name for row in rows for name in row.class_shares)

    def compute_share_range(name: str) -> float:
        """Return the largest minus the smallest share of the class `name`."""
        shares = [row.class_shares.get(name, 0) for row in rows]
        return round(max(shares) - min(shares), 12)

    return sorted(names, key=compute_share_range, reverse=True)


def _build_shift_table(comparison: DatasetResults) -> Table:
    """Build the table of the class shares and the population stability index.

    It shows the `_MAX_CLASS_COLUMNS` classes whose shares vary most, and has no rows if there are
    neither classes nor PSI values.
    """
    rows = comparison.rows
    class_names = _rank_classes(comparison)[:_MAX_CLASS_COLUMNS]
    has_drift = any(row.score_drift for row in rows)
    headers = [_NAME_HEADER, *["Score PSI"] * has_drift]
    headers += [f"Share of {quote_name(name)}" for name in class_names]
    table = Table("Distribution shift", headers)
    for row in rows if len(headers) > 1 else ():
        cells = [make_name_cell(row.name)]
        if has_drift:
            cells.append(Cell("") if row is rows[0] else _make_drift_cell(table, row))
        cells += [Cell(f"{row.class_shares.get(name, 0):.1%}") for name in class_names]
        table.rows.append(cells)
    return table


def _make_drift_cell(table: Table, row: DatasetRow) -> Cell:
    """Return a cell with the row's PSI, or with a dash if it has none.

    The PSI expected without a shift is its annotation, if that rounds to more than 0.01.
    """
    if (drift := row.score_drift) is None:
        return table.make_missing_cell("it has no scores of the same kind and class")
    has_noise = round(drift.expected_index, 2) > 0.01
    annotation = f"{drift.expected_index:.2f} with no shift" if has_noise else ""
    return Cell(f"{drift.index:.2f}", annotation)


def _describe_shift_table(comparison: DatasetResults) -> str:
    """Return the note under the table of distribution shift."""
    sentences = []
    if drifts := [row.score_drift for row in comparison.rows if row.score_drift]:
        bins = "deciles" if all(drift.uses_deciles for drift in drifts) else "calibration bins"
        sentences.append(
            f"PSI is the population stability index of the scores, over their {bins} on "
            f"{quote_name(comparison.rows[0].name)}. By convention, under 0.10 is stable and over "
            "0.25 is a large shift."
        )
    if (class_count := len(_rank_classes(comparison))) > _MAX_CLASS_COLUMNS:
        sentences.append(
            f"Shares are shown for the {_MAX_CLASS_COLUMNS} of {class_count:,} classes that vary "
            "most."
        )
    return " ".join(sentences)


def _build_context(comparison: DatasetResults) -> dict[str, Any]:
    """Return the variables that all three formats use."""
    values_by_name = {row.name: row.other_metrics for row in comparison.rows}
    return {
        "title": TITLE,
        "summary": format_summary(comparison),
        "details": _list_details(comparison),
        "facts": _list_facts(comparison),
        "metric_table": _build_metric_table(comparison),
        "method": _describe_method(comparison),
        "shift_table": _build_shift_table(comparison),
        "shift_note": _describe_shift_table(comparison),
        "other_metrics": build_other_metrics_table(
            _NAME_HEADER, values_by_name, comparison.reference, comparison.metric_key
        ),
    }


def render_html(comparison: DatasetResults) -> str:
    """Render the comparison as a self-contained page."""
    from evalreport.rendering.html import render_page

    sources = Table("Reports", [_NAME_HEADER, "Report"], text_columns=(0, 1))
    for row in comparison.rows:
        if row.run_name:
            sources.rows.append([make_name_cell(row.name), make_name_cell(row.run_name)])
    template = get_environment().get_template("datasets.html.j2")
    return render_page(TITLE, [template.render(_build_context(comparison), sources=sources)])


def render_markdown(comparison: DatasetResults, link: str | None) -> str:
    """Render the comparison as Markdown. `link` is the URL of the page."""
    template = get_environment().get_template("datasets.md.j2")
    return template.render(_build_context(comparison), link=link)


def render_text(comparison: DatasetResults) -> str:
    """Render the comparison as plain text, for a terminal."""
    context = _build_context(comparison)
    paragraphs = [
        wrap_text(", ".join(context["facts"])),
        wrap_text(" ".join([context["summary"], *context["details"]])),
        render_table(context["metric_table"]),
        wrap_text(context["method"]),
    ]
    if comparison.requested_keys and context["other_metrics"].rows:
        paragraphs.append(render_table(context["other_metrics"]))
    if context["shift_table"].rows:
        paragraphs += [render_table(context["shift_table"]), wrap_text(context["shift_note"])]
    return "\n\n".join(filter(None, paragraphs))
