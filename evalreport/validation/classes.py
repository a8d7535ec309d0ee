"""Resolution of the classes, their order, their display names and the positive class."""

from collections.abc import Collection, KeysView, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from typing import Any, TypeGuard

import pandas as pd

from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.schema.task import Task
from evalreport.utils import formatting
from evalreport.utils.errors import LABELS, Y_PRED, InputError, Y, mark_argument
from evalreport.utils.types import Label
from evalreport.validation.arrays import as_array, as_column, is_default_index
from evalreport.validation.labels import (
    as_label,
    as_text,
    check_class_count,
    check_uniform_label_type,
    read_label_list,
    sort_labels,
)

# Each pair is (negative, positive).
CONVENTIONAL_PAIRS = [
    ("0", "1"),
    ("-1", "1"),
    ("false", "true"),
    ("no", "yes"),
    ("negative", "positive"),
    ("neg", "pos"),
]


@dataclass(frozen=True)
class ExplicitLabels:
    """The parsed `labels` option."""

    labels: list[Label]
    """In the order of the score columns."""
    aliases: list[Label] | None = None
    """For a mapping: the alternative value that the data may use for each class."""
    names: list[Label] | None = None
    """For a mapping: the display name of each class."""

    @property
    def label_by_alias(self) -> dict[Label, Label]:
        """The label of each alias."""
        return dict(zip(self.aliases or (), self.labels, strict=False))


def parse_explicit_labels(
    options: Options, observed_labels: Collection[Label] = ()
) -> ExplicitLabels | None:
    """Parse the `labels` option, or return None if it is not set.

    A mapping has column indices on one side and names on the other. The side that matches the type
    of `observed_labels` becomes the labels, and the remaining side their aliases.
    """
    labels = options.get("labels")
    if labels is None:
        return None
    if _is_label2id(labels):
        labels = dict(labels.items())
    if not isinstance(labels, Mapping):
        return ExplicitLabels(read_label_list(labels, LABELS))
    columns, mapped_labels = _split_label_mapping(labels)
    if not any(isinstance(label, str) for label in mapped_labels):
        return ExplicitLabels(read_label_list(mapped_labels, LABELS))
    if len(set(mapped_labels)) < len(mapped_labels):  # ImageNet has two classes called "crane".
        return ExplicitLabels(columns, None, mapped_labels)
    if observed_labels and not any(isinstance(label, str) for label in observed_labels):
        if not set(observed_labels) <= set(columns) and set(map(str, observed_labels)) <= set(
            mapped_labels
        ):
            # Names such as "1" to "5" stars, which the data holds as numbers.
            return ExplicitLabels(
                [int(label) if str(label).isdecimal() else label for label in mapped_labels]
            )
        return ExplicitLabels(columns, mapped_labels, mapped_labels)
    return ExplicitLabels(read_label_list(mapped_labels, LABELS), columns)


def _is_label2id(labels: Any) -> TypeGuard["pd.Series[int]"]:
    """Return whether `labels` is a Series that maps names to the indices 0 to n - 1."""
    if not isinstance(labels, pd.Series) or pd.api.types.infer_dtype(labels.index) != "string":
        return False
    return set(labels) == set(range(len(labels)))


def _split_label_mapping(mapping: Mapping[Any, Any]) -> tuple[list[Label], list[Label]]:
    """Return the sorted column indices of `mapping`, and the label or name of each."""
    keys, values = (
        [as_label(item, LABELS) for item in side] for side in (mapping, mapping.values())
    )
    if all(type(value) is int for value in values):
        columns, mapped_labels = values, keys
    elif all(str(key).isdecimal() for key in keys):  # Keys that went through JSON are strings.
        columns, mapped_labels = [int(key) for key in keys], values
    else:
        raise InputError(
            f"{LABELS} is a mapping, but neither side numbers the score columns. Pass a list, or "
            f"a mapping such as label2id. Display names go in {mark_argument('class_names')}."
        )
    label_by_column = dict(zip(read_label_list(columns, LABELS), mapped_labels, strict=True))
    return sorted(label_by_column), [label_by_column[column] for column in sorted(label_by_column)]


def get_ignored_labels(options: Options) -> set[Label]:
    """Return `ignore_label` and its alias in the `labels` mapping, or an empty set."""
    if options.get("ignore_label") is None:
        return set()
    label = as_label(options["ignore_label"], mark_argument("ignore_label"))
    explicit_labels = (
        parse_explicit_labels(options) if isinstance(options.get("labels"), Mapping) else None
    )
    pairs = explicit_labels.label_by_alias.items() if explicit_labels else ()
    return {label}.union(*(pair for pair in pairs if label in pair))


def resolve_classes(
    explicit_labels: ExplicitLabels, observed_labels: Sequence[Label], options: Options, task: Task
) -> InputSchema:
    """Return a schema with the classes, display names and positive class, and no score format.

    `explicit_labels` defines the order. Classes that are only in `observed_labels` follow, sorted.
    `ignore_label` is removed, and a single class 0 or 1 is completed to a binary problem.
    """
    listed_labels = explicit_labels.labels
    labels = [*listed_labels, *sort_labels(set(observed_labels) - set(listed_labels))]
    check_uniform_label_type(labels, f"{LABELS}, {Y} and {Y_PRED}")
    check_class_count(len(labels), f"{Y}, with {Y_PRED},")
    ignore_label = _parse_label_option("ignore_label", explicit_labels, options)
    pos_label = _parse_label_option("pos_label", explicit_labels, options)
    can_be_binary = task.is_binary(class_count=2)
    if can_be_binary and labels in ([0], [1]) and ignore_label not in (0, 1):
        labels = [False, True] if isinstance(labels[0], bool) else [0, 1]
    if not all(isinstance(label, bool) for label in labels):
        labels = [int(label) if isinstance(label, bool) else label for label in labels]
    if ignore_label not in (None, *labels) and str(ignore_label) in map(str, labels):
        raise InputError(
            f"{mark_argument('ignore_label', ignore_label)} is of another type than the labels, "
            f"which are {formatting.join_reprs(labels)}. Pass it as they are written."
        )
    names = dict(zip(listed_labels, map(str, explicit_labels.names or ()), strict=False))
    names |= _parse_class_names(labels, explicit_labels, options.get("class_names"))
    labels = [label for label in labels if label != ignore_label]
    if not labels:
        raise InputError(
            f"No class is left without {mark_argument('ignore_label', ignore_label)}. Check that "
            "option."
        )
    alias_by_label = {label: alias for alias, label in explicit_labels.label_by_alias.items()}
    aliases = tuple(alias_by_label[label] for label in labels if label in alias_by_label)
    return InputSchema(
        task=task,
        labels=tuple(labels),
        class_names=tuple(names.get(label, str(label)) for label in labels),
        pos_label_index=_resolve_positive_class(labels, aliases, pos_label)
        if can_be_binary
        else None,
        ignore_label=ignore_label,
        aliases=aliases,
    )


def _parse_label_option(
    name: str, explicit_labels: ExplicitLabels, options: Mapping[str, Any]
) -> Label | None:
    """Return the label that the option `name` refers to, or None if it is not set."""
    if options.get(name) is None:
        return None
    label = as_label(options[name], mark_argument(name))
    return explicit_labels.label_by_alias.get(label, label)


def _parse_class_names(
    labels: list[Label], explicit_labels: ExplicitLabels, class_names: Any
) -> dict[Label, str]:
    """Return the display names of `class_names`, a mapping or a sequence, by label.

    Labels without a name are omitted. Raise if no key matches a label, or a sequence has the wrong
    length.
    """
    argument = mark_argument("class_names")
    listed_labels = explicit_labels.labels
    if class_names is None:
        return {}
    if isinstance(class_names, pd.Series) and not is_default_index(class_names.index):
        is_indexed_by_label = set(labels) <= set(class_names.index)
        class_names = class_names.to_dict() if is_indexed_by_label else class_names
    if isinstance(class_names, ValuesView | KeysView):
        class_names = list(class_names)
    if isinstance(class_names, Mapping):
        # A mapping that went through JSON has strings for keys.
        by_alias = explicit_labels.label_by_alias
        by_text = {str(by_alias.get(key, key)): name for key, name in class_names.items()}
        name_by_label = {
            class_label: class_names.get(class_label, by_text.get(str(class_label)))
            for class_label in labels
        }
        if class_names and all(name is None for name in name_by_label.values()):
            raise InputError(
                f"{argument} has the keys {formatting.join_reprs(class_names)}, but the labels are "
                f"{formatting.join_reprs(labels)}. Pass a mapping from label to name."
            )
    else:
        names = as_column(as_array(class_names, argument), argument)
        if len(names) not in (len(labels), len(listed_labels)):
            raise InputError(
                f"{argument} has {len(names)} names for {len(labels)} labels "
                f"({formatting.join_reprs(labels)}). Pass one name for each, list every class in "
                f"{LABELS}, or pass a mapping from label to name."
            )
        name_by_label = dict(
            zip(labels if len(names) == len(labels) else listed_labels, names, strict=True)
        )
    return {
        class_label: as_text(str(name), argument)
        for class_label, name in name_by_label.items()
        if name is not None
    }


def _resolve_positive_class(
    labels: list[Label], aliases: Sequence[Label], pos_label: Label | None
) -> int | None:
    """Return the index of `pos_label`, or of the conventional positive class if it is None.

    Return None if there is no conventional one. Raise if `pos_label` is not in `labels`, or is set
    for more than two classes.
    """
    if pos_label is None:
        # Names take precedence over indices: in {0: "yes", 1: "no"}, class 0 is positive.
        has_names = any(isinstance(alias, str) for alias in aliases)
        sides = [aliases, labels] if has_names else [labels, aliases]
        candidates = (infer_positive_class(side) for side in sides if len(side) == len(labels))
        return next((index for index in candidates if index is not None), None)
    if pos_label not in labels:
        raise InputError(
            f"{mark_argument('pos_label', pos_label)} is not one of the labels, which are "
            f"{formatting.join_reprs(labels)}. Pass one of those, or list both classes in {LABELS}."
        )
    if len(labels) > 2:
        raise InputError(
            f"{mark_argument('pos_label')} is for two classes, but there are {len(labels)}: "
            f"{formatting.join_reprs(labels)}. Omit it, and read that class's values as "
            f"recall_by_class/{pos_label} and so on. If the others are not classes but answers "
            f"that could not be read, list the two in {LABELS}."
        )
    return labels.index(pos_label)


def infer_positive_class(labels: Sequence[Label]) -> int | None:
    """Return the index of the positive class if `labels` are in `CONVENTIONAL_PAIRS`, else None."""
    if len(labels) == 2:
        lowercase_labels = [str(label).lower() for label in labels]
        for pair in CONVENTIONAL_PAIRS:
            if set(lowercase_labels) == set(pair):
                return lowercase_labels.index(pair[1])
    return None
