"""The total cost of each outcome of a binary evaluation."""

from evalreport.metrics.named.costs import COST
from evalreport.results.verdict import OutcomeCost
from evalreport.variance.sample import Sample


def compute_outcome_costs(design: Sample) -> tuple[OutcomeCost, ...]:
    """Return the weighted count and total cost of each outcome whose total cost is not 0."""
    rows = design.rows
    is_correct = rows.pairs.predicted == rows.pairs.truth
    is_unanswered = rows.pairs.predicted == design.schema.n_classes
    is_wrong = ~is_correct & ~is_unanswered
    masks = {
        "false positive": is_wrong & ~rows.is_positive,
        "false negative": is_wrong & rows.is_positive,
        "true positive": is_correct & rows.is_positive,
        "true negative": is_correct & ~rows.is_positive,
        "unanswered row": is_unanswered,
    }
    costs = COST.compute_row_losses(rows) * rows.weights
    return tuple(
        OutcomeCost(outcome, float(rows.weights[mask].sum()), total)
        for outcome, mask in masks.items()
        if (total := float(costs[mask].sum()))
    )
