"""Precision, recall and F1 of entities, where only an exact span with its type is correct."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from evalreport.aggregation.counts import OutcomeCounts
from evalreport.metrics.base import ConstantPredictor, Metric, MetricInputs, MetricValue
from evalreport.metrics.catalog import MetricDescription, make_class_key
from evalreport.metrics.rates import RATE_METRICS
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.influence import Influence
from evalreport.stats.interval_methods import IntervalMethod
from evalreport.stats.sampling_design import NoInterval
from evalreport.tasks.token_classification.entity_counts import EntityCounts, get_entity_counts
from evalreport.tasks.token_classification.tags import TagScheme, find_invalid_tags
from evalreport.utils import formatting
from evalreport.utils.arrays import safe_divide, sum_by_group
from evalreport.utils.types import FloatArray
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.cluster_counts import MIN_CLUSTERS_PER_CLASS
from evalreport.variance.formula import Formula
from evalreport.variance.jackknife import CountJackknife
from evalreport.variance.sample import Sample

RATE_TITLES = {"precision": "precision", "recall": "recall", "f1": "F1"}
_RATES = {rate.description.key: rate for rate in RATE_METRICS}
_UNDEFINED_REASONS = {
    "precision": "no such entity is predicted",
    "recall": "y contains no such entity",
    "f1": "neither y nor y_pred contains such an entity",
}


@dataclass(frozen=True)
class EntityMetric(Metric):
    """A rate of the entity counts: pooled, averaged over the entity types, or of one type."""

    rate_key: str
    entity_type: str | None = None
    is_macro: bool = False

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Evaluate the formula on the selected entities, or return NaN if there is none."""
        counts = self._select_entities(data.state.counts).confusion_counts
        return MetricValue(
            self._build_formula().evaluate(counts) if counts.is_present.any() else math.nan
        )

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return 0 if the constant predictor's tag is "O", and NaN for any other tag.

        It is also NaN if the classes are not BIO tags.
        """
        scheme = TagScheme.from_schema(predictor.schema)
        is_predicted = predictor.confusion_counts.predicted > 0
        if scheme is None or (scheme.type_indices[:-1][is_predicted] >= 0).any():
            return math.nan
        return 0.0

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Return the jackknife interval over sentences or groups, widened for one more unit.

        Raise `NoInterval` if fewer than `MIN_CLUSTERS_PER_CLASS` units have a selected entity.
        """
        units.design.check_sample_size()
        jackknife = self._get_jackknife(units)
        if np.count_nonzero(jackknife.entries.sum_by_unit(None)) < MIN_CLUSTERS_PER_CLASS:
            noun = units.schema.sampling_unit_noun
            raise NoInterval(
                f"an interval needs {MIN_CLUSTERS_PER_CLASS} {noun}s with such an entity"
            )
        formula = self._build_formula()
        influence = jackknife.compute_influence(formula)
        return units.design.build_interval(
            units.design.compute_moments(influence),
            *_compute_shifts(formula, jackknife),
            influence.compute_bias(),
        )

    def compute_influence(self, model: AlignedModel) -> Influence | None:
        """Return each sentence's or group's leave-one-out influence.

        Return None if the schema does not support the metric, or if there is no selected entity.
        """
        if self.get_unsupported_reason(model.schema):
            return None
        jackknife = self._get_jackknife(model.units)
        if not jackknife.confusion_counts.is_present.any():
            return None
        return jackknife.compute_influence(self._build_formula())

    def _check_classes(self, schema: InputSchema) -> str | None:
        """Return a reason if the classes are not BIO tags, or lack this metric's entity type."""
        scheme = TagScheme.from_schema(schema)
        if scheme is None:
            tags = find_invalid_tags(schema.class_names) or schema.class_names
            return (
                "it needs BIO or BIOES tags such as 'B-PER', not "
                f"{formatting.join_reprs(tags, 3)}: name integer tags with class_names"
            )
        if self.entity_type not in (None, *scheme.types):
            return f"the entity types are {formatting.join_reprs(scheme.types)}"
        return None

    def _select_entities(self, counts: OutcomeCounts) -> EntityCounts:
        """Return the counts of all entities, or of those with this metric's entity type."""
        entity_counts = get_entity_counts(counts)
        assert entity_counts is not None
        return (
            entity_counts if self.entity_type is None else entity_counts.by_type[self.entity_type]
        )

    def _get_jackknife(self, units: Sample) -> CountJackknife:
        """Return the jackknife of the selected entities over the sampling units."""
        counts = self._select_entities(units.counts)
        return counts.sentence_jackknife if units.state.groups is None else counts.group_jackknife

    def _build_formula(self) -> Formula:
        """Return the metric as a function of the counts of the selected entities."""
        ratio = _RATES[self.rate_key].ratio
        if self.is_macro:
            return ratio.build_average("macro")
        if self.entity_type is None and self.rate_key == "precision":
            return ratio.build_average("micro")  # It is 0 if no entity is predicted.
        return Formula(ratio.get_terms)


def _compute_shifts(formula: Formula, jackknife: CountJackknife) -> tuple[float, float]:
    """Return how far one more unit, all wrong or all correct, could lower and raise `formula`.

    The unit has as many entities as that of a random entity, Σn² / Σn. For a macro average, they
    have the type in which one unit has the largest share.
    """
    entries, counts = jackknife.entries, jackknife.confusion_counts
    sizes = entries.tp + np.maximum(entries.fp, entries.fn)
    totals = sum_by_group(entries.label, sizes, len(counts.tp))
    if formula.average == "macro":
        typical = safe_divide(sum_by_group(entries.label, sizes**2, len(totals)), totals, 0)
        added = typical * (np.arange(len(totals)) == safe_divide(typical, totals, 0).argmax())
    else:
        added = totals * np.square(entries.sum_by_unit(sizes)).sum() / totals.sum() ** 2
    value = formula.evaluate(counts)
    lowest = formula.evaluate(replace(counts, fp=counts.fp + added, fn=counts.fn + added))
    highest = formula.evaluate(replace(counts, tp=counts.tp + added))
    return max(value - lowest, 0.0), max(highest - value, 0.0)


def _build_pooled_metric(rate_key: str, meaning: str) -> EntityMetric:
    """Return the metric that is the rate `rate_key` of all entities."""
    description = MetricDescription(
        f"entity_{rate_key}",
        f"Entity {RATE_TITLES[rate_key]}",
        meaning,
        _RATES[rate_key].description.formula,
        undefined_reason="y contains no entity",
    )
    return EntityMetric(description, rate_key)


def build_type_metric(rate_key: str, entity_type: str) -> EntityMetric:
    """Return the metric of one entity type, such as "entity_f1_by_class/PER"."""
    description = MetricDescription(
        make_class_key(f"entity_{rate_key}", entity_type),
        f"Entity {RATE_TITLES[rate_key]} of {formatting.format_quoted(entity_type)}",
        undefined_reason=_UNDEFINED_REASONS[rate_key],
    )
    return EntityMetric(description, rate_key, entity_type)


ENTITY_METRICS = (
    _build_pooled_metric(
        "f1",
        "The harmonic mean of entity precision and recall, pooled over the types. An entity is "
        "correct only if its span and its type both match, as in conlleval.",
    ),
    _build_pooled_metric("precision", "The fraction of the predicted entities that are correct."),
    _build_pooled_metric("recall", "The fraction of the true entities that are predicted exactly."),
    EntityMetric(
        MetricDescription(
            "entity_f1_macro",
            "Entity F1 (macro)",
            "The unweighted mean of entity F1 over the types in y or y_pred.",
            "macro average of entity_f1",
            undefined_reason="y contains no entity",
        ),
        "f1",
        is_macro=True,
    ),
)
