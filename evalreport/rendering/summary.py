"""The first screen: what was evaluated, the headline metrics and the gates."""

from evalreport.comparison.verdict import get_metric_change
from evalreport.diagnostics.thresholds import describe_threshold
from evalreport.rendering.provenance import list_provenance
from evalreport.rendering.table import Cell, Table
from evalreport.results.report import Results
from evalreport.results.task_presentation import get_task_presentation
from evalreport.schema.input_schema import InputSchema
from evalreport.utils import formatting

TONE_BY_VERDICT = {"better": "good", "worse": "bad", "equivalent": "", "unclear": ""}


def list_facts(results: Results) -> list[str]:
    """Return short phrases on the task, the test set, the threshold and the run."""
    schema = results.schema
    support = results.metric_values.get_support(schema)
    size = formatting.format_quantity(results.unit_count, schema.task.unit_noun)
    if schema.is_weighted and schema.prevalence is None:
        effective_size = formatting.format_count(round(results.effective_unit_count))
        size += f", weighted (effective sample size {effective_size})"
    if results.groups:
        size += f" in {formatting.format_quantity(results.groups.count, 'group')}"
    facts = [schema.task.get_title(schema.is_binary), size]
    facts += get_task_presentation(schema.task).list_size_facts(schema, support)
    if results.folds:
        facts.append(formatting.format_quantity(results.folds.count, "fold"))
    if schema.has_classes:
        facts.append(formatting.format_quantity(schema.n_classes, schema.task.class_noun))
    if schema.pos_label_index is not None:
        proportion = formatting.format_percent(support[schema.pos_label_index] / support.sum())
        name = formatting.format_quoted(schema.class_names[schema.pos_label_index])
        facts.append(f"positive class {name} (prevalence {proportion})")
    if prevalence := describe_prevalence(schema):
        facts.append(f"metrics reweighted to {prevalence}")
    if schema.is_ordinal:
        names = [formatting.truncate(name, 20) for name in schema.class_names]
        facts.append(
            "ordered " + " < ".join(names if len(names) < 8 else [*names[:4], "…", names[-1]])
        )
    facts += _list_thresholds(results)
    if (unanswered := results.confusion.unpredicted_weights) is not None:
        proportion = formatting.format_percent(unanswered.sum() / support.sum())
        facts.append(f"{proportion} unanswered (no valid prediction)")
    if results.unmeasured_count:
        facts.append(formatting.format_quantity(results.unmeasured_count, "unmeasured cell"))
    if schema.ignore_label is not None and results.ignored_count is not None:
        facts.append(
            f"{formatting.format_quantity(results.ignored_count, schema.task.item_noun)} ignored"
        )
    return facts + list_provenance(results)


def _list_thresholds(results: Results) -> list[str]:
    """Return phrases on the model's and the baseline's thresholds, or one if they are equal."""
    threshold = describe_threshold(results.schema)
    baseline_threshold = results.comparison.baseline_threshold_text if results.comparison else None
    if threshold and threshold == baseline_threshold:
        return [f"threshold {threshold} for both models"]
    phrases = [f"threshold {threshold}"] if threshold else []
    if baseline_threshold:
        phrases.append(f"the baseline's threshold {baseline_threshold}")
    return phrases


def describe_prevalence(schema: InputSchema) -> str | None:
    """Return a phrase for the prevalence that values are reweighted to, or None.

    With a positive class it names only that class's, and otherwise those of all classes.
    """
    if schema.prevalence is None:
        return None
    proportions = (
        schema.prevalence
        if schema.pos_label_index is None
        else [schema.prevalence[schema.pos_label_index]]
    )
    return "a prevalence of " + formatting.join_items(
        [f"{100 * proportion:.3g}%" for proportion in proportions], 4
    )


def describe_operating_point(results: Results) -> str:
    """Describe the error rates and cost, if the user gave costs, a prevalence or a threshold.

    The rates need values of recall and specificity, and the cost a positive class. With neither
    sentence, the result is "".
    """
    sentences = _describe_error_rates(results), _describe_cost(results)
    return " ".join(filter(None, sentences))


def _describe_error_rates(results: Results) -> str:
    """Return a sentence on recall, false positive rate and precision, or "" if none applies.

    It needs costs, a prevalence or an explicit threshold, and values of recall and specificity.
    """
    schema, values = results.schema, results.metric_values.values
    has_decision_options = schema.costs or schema.prevalence or schema.threshold_is_explicit
    if not has_decision_options or not {"recall", "specificity"} <= values.keys():
        return ""
    recall, false_positive_rate = (
        formatting.format_number(rate, results.digits)
        for rate in (values["recall"], 1 - values["specificity"])
    )
    sentence = f"Recall is {recall} at a false positive rate of {false_positive_rate}"
    if (precision := values.get("precision")) is not None:
        sentence += f", with precision {formatting.format_number(precision, results.digits)}"
    return f"{sentence}."


def _describe_cost(results: Results) -> str:
    """Return the cost of a binary task by outcome and per row, or "" if there are no costs.

    It is also "" without a positive class.
    """
    schema, values = results.schema, results.metric_values.values
    if not schema.costs or schema.pos_label_index is None or "cost" not in values:
        return ""
    sentence = f"The cost per row is {formatting.format_number(values['cost'], results.digits)}"
    thresholds = results.thresholds
    if thresholds and thresholds.costs is not None and thresholds.all_negative_cost is not None:
        all_negative = formatting.format_number(thresholds.all_negative_cost, results.digits)
        all_positive = formatting.format_number(thresholds.costs[0], results.digits)
        sentence += (
            f", against {all_negative} for predicting all negative and {all_positive} for all "
            "positive"
        )
    outcome_costs = results.headline.outcome_costs
    if not outcome_costs:
        return f"{sentence}."
    totals = [cost.total for cost in outcome_costs]
    total, *amounts = formatting.format_amounts([sum(totals), *totals])
    terms = [
        f"{amount} for {formatting.format_quantity(cost.count, cost.outcome)}"
        for amount, cost in zip(amounts, outcome_costs, strict=True)
    ]
    noun = "weighted total" if schema.is_weighted else "total"
    return f"{sentence}. The {noun} is {total}: {formatting.join_items(terms)}."


def describe_baseline(results: Results) -> str | None:
    """Return a sentence that identifies the baseline, with its run id since names can repeat.

    Return None if there is no baseline, or if it has neither a name nor a run.
    """
    comparison = results.comparison
    if comparison is None or not (comparison.baseline_name or comparison.baseline_run):
        return None
    parts = [formatting.format_quoted(comparison.baseline_name)] if comparison.baseline_name else []
    if run := comparison.baseline_run:
        model = run.registered_model or (run.model and formatting.truncate(run.model, 60))
        if model:
            parts.append(f"model {model}")
        parts.append(f"run {run.id}")
        if run.step is not None:
            parts.append(f"step {run.step}")
    return f"The baseline is {', '.join(parts)}."


def make_estimate_cells(results: Results, table: Table, key: str) -> tuple[Cell, Cell]:
    """Return the value and the interval of the metric `key`. A dash's footnote gives its reason."""
    metric_values = results.metric_values
    value = metric_values.get_value(key, results.schema)
    reason = "undefined: " + metric_values.get_undefined_reason(key, results.schema)
    value_cell = table.make_number_cell(value, reason)
    if value_cell.footnote_number:
        return value_cell, Cell("")
    if interval := results.get_interval(key):
        value_text, interval_text = table.format_estimate(value, *interval)
        return Cell(value_text), Cell(interval_text)
    return value_cell, table.make_missing_cell(results.get_no_interval_reason(key))


def build_headline_table(results: Results) -> Table:
    """Build the table of headline metrics, beside the baseline and the constant predictor."""
    has_baseline = results.comparison is not None
    baseline_headers = ["Baseline", "Change"] if has_baseline else []
    headers = ["Metric", "Value", "95% interval", *baseline_headers, "Constant"]
    table = Table("Headline metrics", headers, results.digits)
    for key in results.headline.keys:
        value, interval_cell = make_estimate_cells(results, table, key)
        interval = results.get_interval(key)
        if interval and results.metric_values.catalog.get_description(key).is_approximate:
            interval_cell.footnote_number = table.add_footnote(
                "approximate, from a jackknife over blocks of the data"
            )
        row = [Cell(results.get_metric_title(key)), value, interval_cell]
        if has_baseline:
            change = get_metric_change(key, results)
            if change is None:
                row += [
                    table.make_missing_cell("not defined in the same way for both models"),
                    Cell(""),
                ]
            else:
                difference = formatting.format_number(
                    change.difference, results.digits, signed=True
                )
                row += [
                    table.make_number_cell(change.baseline),
                    Cell(difference, change.verdict, tone=TONE_BY_VERDICT[change.verdict]),
                ]
        table.rows.append(
            [
                *row,
                table.make_number_cell(
                    results.headline.constant_predictor_values.get(key),
                    "not known for the best constant predictor",
                ),
            ]
        )
    return table


def describe_headline_columns(results: Results) -> str:
    """Return the note under the headline table, on its Change and Constant columns."""
    changes = (get_metric_change(key, results) for key in results.headline.keys)
    note = _describe_constant_predictor(results)
    notes = [get_task_presentation(results.schema.task).headline_note, note]
    if any(change and change.verdict == "unclear" for change in changes):
        notes.insert(0, "Unclear: not significant, or too small to matter.")
    return " ".join(filter(None, notes))


def _describe_constant_predictor(results: Results) -> str:
    """Return a sentence that says what each metric's constant predictor outputs."""
    titles_by_rule: dict[str, list[str]] = {}
    rules = results.headline.constant_rules
    for key in filter(rules.__contains__, results.headline.keys):
        title = formatting.to_sentence_case(results.get_metric_title(key))
        titles_by_rule.setdefault(rules[key], []).append(title)
    if len(titles_by_rule) > 1:
        clauses = "; ".join(
            f"{rule} for {formatting.join_items(titles, len(titles))}"
            for rule, titles in titles_by_rule.items()
        )
        return f"Constant: each metric's best constant predictor, which always predicts {clauses}."
    if titles_by_rule:
        (rule,) = titles_by_rule
    elif (class_index := results.headline.constant_class_index) is not None:
        rule = formatting.format_quoted(results.schema.class_names[class_index])
    else:
        rule = get_task_presentation(results.schema.task).constant_prediction_text
    return f"Constant: the constant predictor, which always predicts {rule}."


def build_gates_table(results: Results) -> Table:
    """Build the table of gates, with the failed ones first."""
    table = Table("Gates", ["Gate", "Result", "Reason"], text_columns=(0, 1, 2))
    for gate in sorted(results.gates, key=lambda gate: gate.passed):
        outcome = Cell("passed", tone="good") if gate.passed else Cell("failed", tone="bad")
        table.rows.append([Cell(gate.gate), outcome, Cell(gate.reason)])
    return table
