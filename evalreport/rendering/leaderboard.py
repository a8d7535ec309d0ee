"""A leaderboard as a page, as Markdown and as plain text."""

import math
from typing import Any

from evalreport.rendering.comparison_parts import (
    build_other_metrics_table,
    format_metric_name,
    make_estimate_cell,
    make_metric_cell,
    make_name_cell,
    quote_name,
)
from evalreport.rendering.environment import get_environment
from evalreport.rendering.summary import describe_prevalence
from evalreport.rendering.table import Cell, Table
from evalreport.rendering.text import render_table, wrap_text
from evalreport.results.leaderboard import ExcludedRun, LeaderboardResults, LeaderboardRow
from evalreport.utils import formatting

TITLE = "Leaderboard"
_MAX_MARKDOWN_ROWS = 20
_MAX_PARAMETERS = 30
_MAX_DIFFERENCES = 12
_CONTENDER_NOTE = "● Not significantly worse than the best."


def _has_significance_test(leaderboard: LeaderboardResults) -> bool:
    """Return whether any entry's gap to the best was tested."""
    return any(math.isfinite(row.gap_low) or not row.is_contender for row in leaderboard.rows[1:])


def _has_seeds(leaderboard: LeaderboardResults) -> bool:
    """Return whether any entry has several runs."""
    return any(len(row.run_names) > 1 for row in leaderboard.rows)


def _get_entry_noun(leaderboard: LeaderboardResults) -> str:
    """Return "configuration" if any entry has several runs, and otherwise "model"."""
    return "configuration" if _has_seeds(leaderboard) else "model"


def format_summary(leaderboard: LeaderboardResults) -> str:
    """Return a sentence that names the best entry and says whether its lead is significant."""
    best, *others = (quote_name(row.name) for row in leaderboard.rows if row.is_contender)
    lead = (
        f"{best} has the best {format_metric_name(leaderboard.reference, leaderboard.metric_key)}"
    )
    if not _has_significance_test(leaderboard):
        return f"{lead}, but there is no significance test for its lead."
    if others:
        names = formatting.join_items(others, 3, "or")
        if len(others) > 3:
            names = f"{len(others):,} of the others"
        return f"{lead}, but is not significantly better than {names}."
    names_by_entry_count = {2: quote_name(leaderboard.rows[1].name), 3: "both others"}
    entry_count = len(leaderboard.rows)
    names = names_by_entry_count.get(entry_count, f"all {entry_count - 1:,} others")
    return f"{lead}, and is significantly better than {names}."


def _list_facts(leaderboard: LeaderboardResults) -> list[str]:
    """Return short phrases on the runs, the task and the test set."""
    reference = leaderboard.reference
    schema = reference.schema
    run_count = sum(len(row.run_names) for row in leaderboard.rows)
    runs = formatting.format_quantity(run_count, "run")
    if run_count > len(leaderboard.rows):
        runs = f"{formatting.format_quantity(len(leaderboard.rows), 'configuration')} in {runs}"
    size = formatting.format_quantity(reference.unit_count, schema.task.unit_noun)
    if reference.groups:
        size += f" in {formatting.format_quantity(reference.groups.count, 'group')}"
    facts = [runs, schema.task.get_title(schema.is_binary), size]
    if prevalence := describe_prevalence(schema):
        facts.append(prevalence)
    if reference.folds:
        facts.append(formatting.format_quantity(reference.folds.count, "fold"))
    if excluded_count := len(leaderboard.excluded_runs):
        facts.append(f"{formatting.format_quantity(excluded_count, 'run')} excluded")
    if dataset_name := reference.review.dataset_name:
        facts.append(f"data set {formatting.truncate(dataset_name, 60)}")
    return [*facts, f"compared {leaderboard.comparison_date}"]


def _describe_selection_bias(leaderboard: LeaderboardResults) -> str:
    """Return a sentence on the best entry's expected value on new data.

    It is "" if the corrected and the observed value are equal after rounding. Without a corrected
    value, it says that paired runs are needed.
    """
    value, corrected_value = (
        formatting.format_number(number, leaderboard.reference.digits)
        for number in (leaderboard.rows[0].value, leaderboard.bias_corrected_value)
    )
    cause = f"It was selected on this test set, so its {value} is optimistic"
    if math.isnan(leaderboard.bias_corrected_value):
        return f"{cause}. A bias correction needs paired runs."
    if value == corrected_value:
        return ""
    return f"{cause}: expect {corrected_value} on new data (bootstrap bias correction)."


def _describe_scope(leaderboard: LeaderboardResults) -> str:
    """Return sentences on the sources of variance that the tests include.

    If no gap was tested, they say that the metric has no confidence interval.
    """
    if not _has_significance_test(leaderboard):
        return "The metric has no confidence interval here. Set metric= to one that has."
    text = "The tests are corrected for multiple comparisons"
    if _has_seeds(leaderboard):
        text += ", and include the variance between seeds and the test set's sampling error."
        if any(len(row.run_names) == 1 for row in leaderboard.rows):
            text += " A configuration with one seed gets the others' pooled seed variance."
        return text
    if leaderboard.reference.folds:
        return f"{text}, and for the overlap between the folds' training sets."
    return (
        f"{text}. They apply to these trained models: to compare configurations, pass several "
        "seeds of each."
    )


def _list_caveats(leaderboard: LeaderboardResults) -> list[str]:
    """Return sentences on the selection bias, the scope of the tests and any recomputation.

    If there are tests, a further sentence names the unpaired entries of each reason.
    """
    sentences = [_describe_selection_bias(leaderboard), _describe_scope(leaderboard)]
    if leaderboard.recomputed_entries:
        schema = leaderboard.reference.schema
        terms = [describe_prevalence(schema) or "the test set's own prevalence"]
        if "cost" in (leaderboard.metric_key, *leaderboard.requested_keys):
            terms.append(f"the costs of {quote_name(leaderboard.reference.heading)}")
        subject = formatting.join_items(list(map(quote_name, leaderboard.recomputed_entries)), 2)
        conditions = formatting.join_items(terms)
        sentences.append(
            f"The values of {subject} differ from those logged: all are for {conditions}."
        )
    if _has_significance_test(leaderboard):
        for reason, names in leaderboard.unpaired_entries.items():
            subject = formatting.join_items(list(map(quote_name, names)), 2)
            if len(names) == len(leaderboard.rows):
                subject = "all runs"
            sentences.append(
                f"The tests of {subject} are unpaired, and have less power, because {reason}."
            )
    return list(filter(None, sentences))


def _strip_entry_name(run: str, name: str) -> str:
    """Return the name of `run` without the entry's `name` as its prefix.

    It is "" if `run` equals `name`.
    """
    return "" if run == name else run.removeprefix(f"{name}, ")


def _build_ranking_table(
    leaderboard: LeaderboardResults, rows: tuple[LeaderboardRow, ...]
) -> Table:
    """Build the table of each row's metric value, its gap to the best and the requested metrics."""
    reference, has_seeds = leaderboard.reference, _has_seeds(leaderboard)
    keys = [key for key in leaderboard.requested_keys if key != leaderboard.metric_key]
    headers = [
        _get_entry_noun(leaderboard).capitalize(),
        reference.get_metric_title(leaderboard.metric_key),
        "Gap to the best",
        *map(reference.get_metric_title, keys),
    ]
    table = Table(TITLE, headers, reference.digits)
    for row in rows:
        seeds = formatting.format_quantity(len(row.run_names), "seed") if has_seeds else ""
        name = make_name_cell(f"●\xa0{row.name}" if row.is_contender else row.name, seeds)
        value = make_estimate_cell(table, row.value, row.low, row.high)
        gap = make_estimate_cell(table, row.gap, row.gap_low, row.gap_high, signed=True)
        gap.tone = "good" if row.is_contender else ""
        others = (make_metric_cell(table, row.other_metrics[key]) for key in keys)
        table.rows.append([name, value, gap, *others])
    table.add_plot_column(3, [(row.gap, row.gap_low, row.gap_high) for row in rows], 0)
    return table


def _build_runs_table(leaderboard: LeaderboardResults) -> Table:
    """Build the table of the runs or files behind each entry, with one row for each.

    A run whose name equals its entry's is omitted.
    """
    headers = [_get_entry_noun(leaderboard).capitalize(), "Run"]
    table = Table("Runs", headers, text_columns=(0, 1))
    for row in leaderboard.rows:
        for run_name in row.run_names:
            if run := _strip_entry_name(run_name, row.name):
                table.rows.append([make_name_cell(row.name), make_name_cell(run)])
    return table


def _find_differing_parameters(leaderboard: LeaderboardResults) -> list[str]:
    """Return the sorted keys of the parameters whose values differ between entries."""
    keys = sorted({key for row in leaderboard.rows for key in row.params})
    return [key for key in keys if len({row.params.get(key) for row in leaderboard.rows}) > 1]


def _build_parameters_table(leaderboard: LeaderboardResults, keys: list[str]) -> Table:
    """Build the table of each entry's values of the parameters `keys`."""
    table = Table(
        "Parameters",
        [
            _get_entry_noun(leaderboard).capitalize(),
            *map(formatting.escape_control_characters, keys),
        ],
        text_columns=tuple(range(len(keys) + 1)),
    )
    for row in leaderboard.rows if keys else ():
        values = (
            formatting.truncate(formatting.escape_control_characters(row.params.get(key, "–")), 60)
            for key in keys
        )
        table.rows.append([make_name_cell(row.name), *map(Cell, values)])
    return table


def _build_differences_table(leaderboard: LeaderboardResults) -> Table:
    """Build the table of the differences by class and slice: contenders' first, largest first.

    It has at most `_MAX_DIFFERENCES` rows.
    """
    contender_names = {row.name for row in leaderboard.rows if row.is_contender}
    differences = sorted(
        leaderboard.subset_differences.differences,
        key=lambda item: (
            item.entry_name not in contender_names,
            -abs(item.value - item.best_value),
        ),
    )
    headers = [_get_entry_noun(leaderboard).capitalize(), "Class or slice", "Value"]
    table = Table(
        "Significant differences by class and slice",
        [*headers, f"Best {_get_entry_noun(leaderboard)}", "Difference"],
        leaderboard.reference.digits,
        text_columns=(0, 1),
    )
    for item in differences[:_MAX_DIFFERENCES]:
        difference = table.make_number_cell(item.value - item.best_value, signed=True)
        if item.is_specific_to_test_set:
            difference.footnote_number = table.add_footnote(
                "significant across seeds on this test set, but not in an unpaired test that "
                "includes the test set's sampling error"
            )
        names = make_name_cell(item.entry_name), make_name_cell(item.subset_name, item.metric_title)
        values = map(table.make_number_cell, (item.value, item.best_value))
        table.rows.append([*names, *values, difference])
    return table


def _describe_differences(leaderboard: LeaderboardResults) -> str:
    """Return sentences on what was tested by class and slice, or "" if nothing was."""
    tests = leaderboard.subset_differences
    counts = {
        leaderboard.reference.schema.task.class_noun: tests.class_count,
        "slice": tests.slice_count,
    }
    subsets = [formatting.format_quantity(count, noun) for noun, count in counts.items() if count]
    if not subsets:
        return ""
    others = f"The next {tests.entry_count - 1} {_get_entry_noun(leaderboard)}s were"
    if tests.entry_count == 2:
        others = f"{quote_name(leaderboard.rows[1].name)} was"
    text = (
        f"{others} compared with {quote_name(leaderboard.rows[0].name)} in "
        f"{formatting.join_items(subsets)}, corrected for multiple comparisons."
    )
    if len(tests.differences) > _MAX_DIFFERENCES:
        return f"{text} {_MAX_DIFFERENCES} of {len(tests.differences):,} differences are shown."
    if not tests.differences:
        text += " No difference is statistically significant."
        if tests.unpaired_test_count:
            quantity = formatting.format_quantity(tests.unpaired_test_count, "unpaired test")
            text += f" That includes {quantity}, with less power."
    return text


def _group_excluded_runs(leaderboard: LeaderboardResults) -> dict[str, list[ExcludedRun]]:
    """Return the excluded runs by their reason, as a sentence."""
    runs_by_reason: dict[str, list[ExcludedRun]] = {}
    for run in leaderboard.excluded_runs:
        runs_by_reason.setdefault(f"{run.reason[0].upper()}{run.reason[1:]}.", []).append(run)
    return runs_by_reason


def _build_excluded_table(leaderboard: LeaderboardResults) -> Table:
    """Build the table of the runs that are not ranked, with one row for each reason."""
    table = Table("Excluded runs", ["Runs", "Reason"], text_columns=(0, 1))
    for reason, runs in _group_excluded_runs(leaderboard).items():
        names = list(dict.fromkeys(run.entry_name for run in runs))
        annotation = formatting.format_quantity(len(runs), "run")
        if len(runs) == 1:
            annotation = _strip_entry_name(runs[0].run_name, runs[0].entry_name)
        table.rows.append([make_name_cell(formatting.join_items(names), annotation), Cell(reason)])
    return table


def _build_shared_context(leaderboard: LeaderboardResults) -> dict[str, Any]:
    """Return the template variables that HTML and Markdown have in common."""
    return {
        "summary": format_summary(leaderboard),
        "facts": _list_facts(leaderboard),
        "caveats": _list_caveats(leaderboard),
        "contender_note": _CONTENDER_NOTE,
        "excluded": _build_excluded_table(leaderboard),
    }


def render_html(leaderboard: LeaderboardResults) -> str:
    """Render the leaderboard as a self-contained page."""
    from evalreport.plotting.curves import PRECISION_RECALL, ROC
    from evalreport.plotting.overlay import draw_curve_overlay
    from evalreport.rendering.html import build_inline_figure, render_page

    curves = {
        formatting.escape_control_characters(row.name): row.curve
        for row in leaderboard.leaders
        if row.curve and row.curve.has_negatives()
    }
    specs = {"roc": ROC, "pr": PRECISION_RECALL} if len(curves) > 1 else {}
    parameter_keys = _find_differing_parameters(leaderboard)
    body = (
        get_environment()
        .get_template("leaderboard.html.j2")
        .render(
            _build_shared_context(leaderboard),
            leaderboard=leaderboard,
            ranking=_build_ranking_table(leaderboard, leaderboard.rows),
            parameters=_build_parameters_table(leaderboard, parameter_keys[:_MAX_PARAMETERS]),
            parameter_count=len(parameter_keys),
            other_metrics=build_other_metrics_table(
                _get_entry_noun(leaderboard).capitalize(),
                {row.name: row.other_metrics for row in leaderboard.rows},
                leaderboard.reference,
                leaderboard.metric_key,
            ),
            runs=_build_runs_table(leaderboard),
            entry_noun=_get_entry_noun(leaderboard),
            differences_scope=_describe_differences(leaderboard),
            significant_differences=_build_differences_table(leaderboard),
            figures={
                name: build_inline_figure(name, draw_curve_overlay(curves, spec))
                for name, spec in specs.items()
            },
        )
    )
    return render_page(TITLE, [body])


def render_markdown(leaderboard: LeaderboardResults, link: str | None = None) -> str:
    """Render the top rows as Markdown. `link` is the URL of the full leaderboard."""
    template = get_environment().get_template("leaderboard.md.j2")
    displayed_rows = leaderboard.rows[:_MAX_MARKDOWN_ROWS]
    return template.render(
        _build_shared_context(leaderboard),
        ranking=_build_ranking_table(leaderboard, displayed_rows),
        omitted_count=len(leaderboard.rows) - len(displayed_rows),
        link=link,
    )


def render_text(leaderboard: LeaderboardResults) -> str:
    """Render the leaderboard as plain text, for a terminal."""
    exclusions = (
        wrap_text(f"Excluded: {names.text}. {reason.text}", "- ")
        for names, reason in _build_excluded_table(leaderboard).rows
    )
    paragraphs = [
        wrap_text(", ".join(_list_facts(leaderboard))),
        wrap_text(" ".join([format_summary(leaderboard), *_list_caveats(leaderboard)])),
        render_table(_build_ranking_table(leaderboard, leaderboard.rows)),
        _CONTENDER_NOTE,
        "\n".join(exclusions),
    ]
    return "\n\n".join(filter(None, paragraphs))
