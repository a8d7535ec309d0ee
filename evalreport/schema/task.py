"""The base class of all tasks."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import NamedTuple


class ClassProfile(NamedTuple):
    """The properties of the classes that determine the default metrics."""

    is_binary: bool
    """Whether the problem is binary."""
    has_positive_class: bool
    """Whether a positive class is defined."""
    is_imbalanced: bool
    """Whether the class frequencies are imbalanced."""
    is_ranking_only: bool
    """Whether there is a ROC AUC, and the predictions come from the default threshold."""
    defined_keys: Collection[str] = ()
    """The keys of the metrics that have a value."""


class Task(ABC):
    """The names, titles and metric keys of a kind of prediction problem.

    Each layer declares the behavior that it needs as an abstract subclass, such as `TaskEncoder`.
    A concrete task inherits one implementation of each, and has a single instance.
    """

    name: str
    """The value of the `task` option."""
    unit_noun = "row"
    """The noun for the independent sampling unit."""
    item_noun = "row"
    """The noun for the element that confusion counts refer to."""
    class_noun = "class"
    """The noun for one of the possible labels."""
    decision_keys: tuple[str, ...]
    """The metrics that the verdict judges predictions by: item-averaged and class-averaged."""
    chance_comparison_key: str | None = None
    """The metric to compare with chance level, if guessing can raise the default primary metric."""
    class_comparison_key: str = ""
    """The per-class metric that is compared with the baseline's. Empty with no classes."""
    scale_key: str | None = None
    """The metric that gives the magnitude of the others, if they have the units of the target."""
    main_columns: tuple[str, ...] = ("precision", "recall", "f1")
    """The leading per-class metrics, in display order."""
    micro_recall_key = "accuracy"
    """The key of the micro-averaged recall."""
    unit_score_title: str
    """The title of the mean per-unit score."""
    slice_means: tuple[tuple[str, str], ...] = ()
    """The key and description of each mean that slices are tested on, instead of accuracy."""
    fixed_digits: int | None = None
    """The decimal places of displayed values, if they do not depend on the number of units."""
    metric_titles: Mapping[str, str] = MappingProxyType({})
    """The task's conventional metric titles, by metric key."""

    def is_binary(self, class_count: int) -> bool:
        """Return whether `class_count` classes form a choice between two alternatives."""
        return class_count == 2

    def get_title(self, classes_are_two: bool) -> str:
        """Return the task's display name.

        `classes_are_two` is whether the problem is binary. This default ignores it.
        """
        return self.name.capitalize()

    @abstractmethod
    def get_default_primary_metric(self, classes: ClassProfile) -> str:
        """Return the key of the primary metric if the `primary_metric` option is not set."""

    @abstractmethod
    def get_headline_keys(self, classes: ClassProfile) -> list[str]:
        """Return the keys of the headline metrics, in order of priority."""

    def __repr__(self) -> str:
        """Return the task's name."""
        return self.name

    def __reduce__(self) -> str:
        """Pickle the task as the name of its module-level singleton."""
        return self.name.upper()
