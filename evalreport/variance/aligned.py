"""Two models on the same units, so that their influences can be subtracted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

from evalreport.aggregation.ranked_rows import RankedRows
from evalreport.aggregation.ranking_statistic import RankingStatistic
from evalreport.aggregation.rows import RowData, has_row_scores
from evalreport.aggregation.unit_counts import UnitClassCounts, count_by_unit_and_class
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.influence import Influence, Stratum
from evalreport.utils.arrays import get_index_dtype
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.count_model import MIN_RANKING_ROWS
from evalreport.variance.jackknife import CountJackknife
from evalreport.variance.sample import Sample
from evalreport.variance.task_sampling import get_task_sampling


@dataclass(frozen=True)
class AlignedModel:
    """A model's rows, in an order shared with other models. Class indices are its own."""

    record: Batch
    units: Sample
    get_jackknife: Callable[[], CountJackknife]
    get_value_indices: Callable[[], Array | slice]
    """Returns each unit's index in the jackknife, in which identical rows are one."""
    get_ranked_rows: Callable[[], RankedRows] | None
    """Returns the rows ranked by their score for `ranked_class`, if all models have that."""
    ranked_class: int

    @property
    def groups(self) -> Array | None:
        """Each row's group, numbered from 0."""
        return self.units.rows.groups

    @property
    def schema(self) -> InputSchema:
        """The schema of the model's input."""
        return self.units.schema

    @cached_property
    def unit_class_counts(self) -> UnitClassCounts:
        """The model's confusion counts for each unit and class."""
        return count_by_unit_and_class(self.record.outcomes, self.schema.n_classes)

    @cached_property
    def unit_scores(self) -> FloatArray:
        """Each unit's score in [0, 1], such as whether a row is correct or an image's mean IoU."""
        task = get_task_sampling(self.schema.task)
        return task.compute_unit_scores(self.record, lambda: self.unit_class_counts)

    def compute_ranking_influence(self, statistic: RankingStatistic) -> Influence | None:
        """Return the influence on `statistic` for `ranked_class`, or None with no ranked rows.

        It is per group if there are groups, and else per row, stratified by positives and
        negatives.
        """
        if self.get_ranked_rows is None:
            return None
        ranked = self.get_ranked_rows()
        if self.groups is not None:
            table, group_count = ranked.table, int(self.groups.max()) + 1
            gradients = statistic.compute_gradients(table, statistic.compute_value(table))
            codes = self.groups.astype(get_index_dtype(len(self.groups)))
            (sums,) = ranked.sum_influences(ranked.find_segments(), [gradients], codes, group_count)
            return Influence.from_rows(sums)
        influence = Influence.from_rows(
            ranked.compute_gradient(statistic) * self.units.rows.weights
        )
        is_positive = self.units.rows.pairs.truth == self.ranked_class
        positive_count, negative_count = ranked.table.compute_effective_sizes()
        strata = Stratum(is_positive, positive_count), Stratum(~is_positive, negative_count)
        return replace(influence, strata=strata)


def align_pair(
    candidate: Batch,
    units: Sample,
    baseline: Batch,
    baseline_schema: InputSchema,
    class_index_map: Array,
) -> tuple[AlignedModel, AlignedModel]:
    """Align two records that hold the same rows in the same order.

    `units` are the candidate's. `class_index_map` has the baseline's index for each of the
    candidate's classes, or -1. Groups that either record has apply to both. The baseline takes the
    candidate's weights and per-row costs. The rows are ranked only if both have scores, and every
    candidate class is in the baseline and has `MIN_RANKING_ROWS` units.
    """
    schema = units.schema
    if candidate.groups is None and baseline.groups is not None:
        candidate = replace(candidate, groups=baseline.groups)
        units = Sample.from_record(candidate, schema)
    baseline = replace(
        baseline,
        weights=candidate.weights,
        groups=candidate.groups,
        fp_costs=candidate.fp_costs,
        fn_costs=candidate.fn_costs,
    )
    baseline_units = Sample.from_record(baseline, baseline_schema)

    @cache
    def get_jackknives() -> tuple[CountJackknife, CountJackknife]:
        """Return the candidate's and the baseline's jackknives, by group if there are groups."""
        if candidate.groups is not None:
            return units.count_model.jackknife, baseline_units.count_model.jackknife
        return get_task_sampling(schema.task).build_joint_jackknives(
            candidate,
            units.confusion_counts,
            baseline,
            baseline_units.confusion_counts,
            class_index_map,
        )

    get_indices = cache(lambda: _index_joint_units(candidate, baseline, schema))
    candidate_ranked = baseline_ranked = None
    has_ranked_class = schema.positive_class_index < schema.n_classes
    baseline_class = int(class_index_map[schema.positive_class_index]) if has_ranked_class else -1
    have_scores = has_row_scores(candidate, schema) and has_row_scores(baseline, baseline_schema)
    if have_scores and (class_index_map >= 0).all() and units.class_sizes.min() >= MIN_RANKING_ROWS:
        sign = 1 if baseline_class == baseline_schema.positive_class_index else -1
        candidate_ranked = cache(units.rows.rank_rows)
        baseline_ranked = cache(lambda: _rank_rows(candidate, schema, baseline, sign))
    return (
        AlignedModel(
            candidate,
            units,
            lambda: get_jackknives()[0],
            get_indices,
            candidate_ranked,
            schema.positive_class_index,
        ),
        AlignedModel(
            baseline,
            baseline_units,
            lambda: get_jackknives()[1],
            get_indices,
            baseline_ranked,
            baseline_class,
        ),
    )


def align_single(
    record: Batch, schema: InputSchema, scored_rows: RowData | None = None
) -> AlignedModel:
    """Wrap one of many models that have the same rows, order and weights.

    `scored_rows` has the same rows as `record`, in the same order. It saves a sort if its scores
    are already sorted. The rows are ranked only if they have scores and each class has
    `MIN_RANKING_ROWS` units.
    """
    units = Sample.from_record(record, schema)
    get_jackknife = cache(lambda: units.count_model.build_unit_jackknife(record))
    can_rank = has_row_scores(record, schema) and units.class_sizes.min() >= MIN_RANKING_ROWS
    get_ranked_rows = cache((scored_rows or units.rows).rank_rows) if can_rank else None
    get_indices = cache(lambda: _index_joint_units(record, record, schema))
    return AlignedModel(
        record, units, get_jackknife, get_indices, get_ranked_rows, schema.positive_class_index
    )


def _rank_rows(candidate: Batch, schema: InputSchema, scored: Batch, sign: int) -> RankedRows:
    """Rank the rows by `sign` times the scores of `scored`, for the candidate's positive class."""
    assert scored.scores is not None
    positive = candidate.class_pairs.truth == schema.positive_class_index
    return RankedRows.from_scores(sign * scored.scores.values, positive, candidate.weights)


def _index_joint_units(candidate: Batch, baseline: Batch, schema: InputSchema) -> Array | slice:
    """Return each row's or group's unit index in the jackknives of an aligned pair."""
    if candidate.groups is not None:
        return slice(None)
    return get_task_sampling(schema.task).index_joint_units(candidate, baseline)
