"""The options of every public call, declared once."""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, TypedDict, TypeVar

TaskName = Literal[
    "classification", "regression", "multilabel", "segmentation", "token_classification"
]
ScoreKind = Literal["auto", "probability", "logit", "decision", "confidence"]


class Options(TypedDict, total=False):
    """Keyword options. Passing None is the same as leaving one out."""

    labels: Annotated[
        Iterable[Any] | None,
        "The classes in the order of the score columns, like `model.classes_`, or a mapping such "
        "as `label2id`. A prediction that is neither listed nor in `y` is then unanswered.",
    ]
    class_names: Annotated[
        Mapping[Any, str] | Iterable[str] | None,
        "Display names: a mapping from label to name, or a sequence in the order of `labels`.",
    ]
    pos_label: Annotated[
        Any, "The positive class of a binary task. A single score column refers to it."
    ]
    sample_weight: Annotated[Any, "Shape (rows,). The weight of each row or image."]
    threshold: Annotated[
        float | Iterable[float] | Mapping[Any, float] | None,
        "Makes predictions from scores: positive when `score >= threshold`. For multilabel, it may "
        "be a sequence or a mapping by label.",
    ]
    score_kind: Annotated[
        ScoreKind | None,
        'What the scores are: "auto", "probability", "logit", "decision", or "confidence", which '
        "is the probability of the predicted class.",
    ]
    task: Annotated[
        TaskName | None,
        '"classification" (the default), "regression", "multilabel", "segmentation" or '
        '"token_classification".',
    ]
    ignore_label: Annotated[
        Any, "Rows, pixels, tokens or multilabel cells with this true label are left out."
    ]
    background_label: Annotated[
        Any,
        "For masks: the class that every average over classes leaves out. Its pixels still count "
        "as errors for the other classes.",
    ]
    spacing: Annotated[
        Any,
        "For masks: the pixel size, which is the unit of surface distances. A number, one for each "
        "axis, or shape (images, axes).",
    ]
    slices: Annotated[
        Any, "A frame, or a mapping of columns of shape (rows,). Each value gets its own metrics."
    ]
    sensitive_features: Annotated[
        Any,
        "Columns, as for `slices`, of a binary task. Each gets its groups' rates in a Fairness "
        'section, and gaps such as "demographic_parity_difference/COLUMN".',
    ]
    ids: Annotated[
        Any, "Shape (rows,). They name single rows or images, and pair them with a baseline's."
    ]
    groups: Annotated[
        Any,
        "Shape (rows,). Each row's patient, user or sentence, which is then the unit of every "
        "interval and test. Repeated `ids` count as groups in a one-shot call.",
    ]
    folds: Annotated[
        Any,
        "Shape (rows,). Each row's cross-validation fold. It adds each metric's variation across "
        "folds, and comparisons are corrected for their shared training data.",
    ]
    costs: Annotated[
        Any,
        'Misclassification costs: `{"fp": 5, "fn": amounts}`, each a number or a column, or a '
        "frame of true × predicted classes. It adds `cost`, which becomes the primary metric.",
    ]
    prevalence: Annotated[
        float | Mapping[Any, float] | None,
        "The prevalence in deployment of the positive class, or of each class. Rows are "
        "reweighted to it.",
    ]
    ordinal: Annotated[
        bool | None,
        "The classes are in the order of `labels`. It adds `mae` and `kappa_quadratic`, which "
        "becomes the primary metric.",
    ]
    metrics: Annotated[
        Any,
        'More keys to show and log, such as "recall_at_specificity/0.95", and `Metric` objects.',
    ]
    examples: Annotated[
        Any,
        "What each row is: texts, images, paths, a frame, or a function from a position to one of "
        "those. Only the few that the page shows are read. For masks, they are the images.",
    ]
    baseline: Annotated[
        Any,
        "What to compare with: a `Report`, a run, a run id, a `runs:/` or `models:/` URI, or the "
        "path of a report.json.",
    ]
    primary_metric: Annotated[
        str | None, "The key that leads the headline and decides the verdict."
    ]
    equivalence_margin: Annotated[
        float | None,
        "The smallest difference from `baseline` in the primary metric that matters. That metric "
        'then decides the verdict, which is "equivalent" if its interval lies within the margin.',
    ]
    require: Annotated[
        Iterable[str] | str | None,
        'Gates, such as "f1_macro >= 0.8" or "accuracy >= baseline - 0.01".',
    ]
    require_same_test_set: Annotated[
        bool | None,
        "Whether a gate against `baseline` fails when the test sets differ. The default is True. "
        "Pass False for a fresh sample, such as next month's.",
    ]
    title: Annotated[str | None, "The report's heading. The default is the run's name."]
    dataset_name: Annotated[
        str | None, "The name of the evaluated data set, shown under the title."
    ]
    notes: Annotated[
        str | None,
        "Markdown for the reviewer, shown under the verdict. HTML in it stays text, and an image "
        "becomes a link.",
    ]
    metadata: Annotated[
        Mapping[str, Any] | None,
        "Short texts by name, such as the author or the data version, shown under the verdict.",
    ]


_FunctionT = TypeVar("_FunctionT", bound=Callable[..., Any])


def add_options_to_signature(function: _FunctionT) -> _FunctionT:
    """Expand `**options` in the signature of `function`, and "{options}" in its docstring."""
    signature = inspect.signature(function)
    parameters = [
        parameter
        for parameter in signature.parameters.values()
        if parameter.kind is not parameter.VAR_KEYWORD
    ]
    entries = []
    for name, annotation in Options.__annotations__.items():
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None))
        description = textwrap.fill(annotation.__metadata__[0], 92)
        entries.append(f"{name} : optional\n{textwrap.indent(description, '    ')}")
    function.__dict__["__signature__"] = signature.replace(parameters=parameters)
    function.__doc__ = (inspect.getdoc(function) or "").replace("{options}", "\n".join(entries))
    return function
