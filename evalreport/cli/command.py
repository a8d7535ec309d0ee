"""Declare the command's flags. Heavy imports are deferred, so that --help is fast."""

import atexit
import gc
import io
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

import click

from evalreport.cli.error_messages import format_error_with_flags
from evalreport.schema.options import ScoreKind, TaskName
from evalreport.schema.row_columns import ROW_COLUMNS
from evalreport.utils.errors import InputError, UploadError
from evalreport.utils.formatting import escape_control_characters
from evalreport.utils.imports import disable_gc_during_import
from evalreport.version import VERSION

_EXAMPLES = """\b
Examples:
  evalreport predictions.csv
  evalreport scored.xlsx --label Churn --slice Region -o report.html -o summary.md
  evalreport new.parquet --baseline old.parquet --require "f1_macro >= baseline - 0.01"
  evalreport predictions.csv --run-id 6d1f0c2e9b8a4f3c8e7d5a4b3c2d1e0f
  evalreport compare a.csv b.csv 6d1f0c2e9b8a4f3c8e7d5a4b3c2d1e0f
  evalreport true_masks/ predicted_masks/ --ignore-label 255

The exit status is 0, 1 when a gate fails, and 2 for bad input or any other failure.
With --baseline and no --require, the gate is: the same test set, and a verdict that is not worse.
"""
_EXISTING_PATH = click.Path(exists=True, path_type=Path)


def _add_row_column_options(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate `command` with one flag for each entry of `ROW_COLUMNS`."""
    for column in reversed(ROW_COLUMNS):
        flag = click.option(f"--{column.flag}", column.field, metavar="COLUMN", help=column.help)
        command = flag(command)
    return command


class _MainCommand(click.Command):
    """A command that treats `compare` as a subcommand only if it is the first argument."""

    def main(self, args: Any = None, prog_name: Any = None, *extra_args: Any, **kwargs: Any) -> Any:
        """Run `evalreport compare` if the first argument is "compare", else this command."""
        args = list(sys.argv[1:] if args is None else args)
        if args[:1] == ["compare"]:
            return compare.main(args[1:], "evalreport compare", *extra_args, **kwargs)
        return super().main(args, prog_name, *extra_args, **kwargs)


@click.command(
    cls=_MainCommand,
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
)
@click.argument(
    "source", metavar="FILE", type=click.Path(exists=True, allow_dash=True, path_type=Path)
)
@click.argument("predicted_masks", required=False, type=_EXISTING_PATH)
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(path_type=Path),
    help=(
        "A .html, .json or .md file to write. Repeatable. The default is report.html, unless "
        "logging to a run."
    ),
)
@click.option(
    "--label",
    metavar="COLUMN",
    help="The true classes. For multilabel: label sets, or one column per label (A,B,...).",
)
@click.option("--prediction", metavar="COLUMN", help="The predicted classes, as for --label.")
@click.option(
    "--scores",
    metavar="COLUMN",
    multiple=True,
    help="The scores. Repeat it, or use commas, for a column for each class. '' omits them.",
)
@_add_row_column_options
@click.option(
    "--slice",
    "slices",
    metavar="COLUMN",
    multiple=True,
    help="Compute the metrics for each value. Repeatable.",
)
@click.option(
    "--sensitive-feature",
    "sensitive_features",
    metavar="COLUMN",
    multiple=True,
    help="Report the fairness gaps between its values. Repeatable.",
)
@click.option("--example", metavar="COLUMN", help="Texts or image paths, shown with errors.")
@click.option(
    "--truth", type=_EXISTING_PATH, metavar="FILE", help="The true classes, by id or in order."
)
@click.option("--count", metavar="COLUMN", help="The row count of each line.")
@click.option(
    "--matrix", is_flag=True, help="FILE is a confusion matrix, with true classes as rows."
)
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@click.option("--encoding", default="utf-8", show_default=True, help="The encoding of a text file.")
@click.option(
    "--exact",
    is_flag=True,
    help="Load even a large file into memory, for exact AUCs and a paired comparison.",
)
@click.option(
    "--labels",
    metavar="A,B,...",
    multiple=True,
    help="The classes, in the order of the score columns. Any other prediction is unanswered.",
)
@click.option(
    "--class-names",
    metavar="A,B,...",
    multiple=True,
    help="Display names, in the order of the labels.",
)
@click.option("--pos-label", metavar="CLASS", help="The positive class of a binary task.")
@click.option(
    "--threshold", type=float, help="Predict from the scores: positive at this score and above."
)
@click.option(
    "--score-kind", type=click.Choice(get_args(ScoreKind)), help="The type of the scores."
)
@click.option(
    "--task", type=click.Choice(get_args(TaskName)), help="The default is classification."
)
@click.option("--ignore-label", metavar="CLASS", help="Ignore elements with this true label.")
@click.option(
    "--background-label", metavar="CLASS", help="For masks: the class excluded from averages."
)
@click.option("--spacing", metavar="A,B", help="For masks: the pixel size, or one for each axis.")
@click.option(
    "--baseline",
    metavar="FILE|ID",
    help="A predictions file, a directory of masks, a report.json, a run id or a models:/ URI.",
)
@click.option(
    "--prevalence",
    metavar="FRACTION",
    help="The positive class's deployment prevalence, or A=0.9,B=0.1.",
)
@click.option(
    "--ordinal", is_flag=True, default=None, help="The classes are in the order of --labels."
)
@click.option(
    "--costs", type=_EXISTING_PATH, metavar="FILE", help="A table of true × predicted classes."
)
@click.option(
    "--metric",
    "metrics",
    metavar="KEY",
    multiple=True,
    help="Such as recall_at_specificity/0.95. Repeatable.",
)
@click.option("--primary-metric", metavar="KEY", help="The metric that decides the verdict.")
@click.option(
    "--equivalence-margin",
    type=float,
    metavar="NUMBER",
    help="The smallest difference in the primary metric that matters.",
)
@click.option(
    "--require", metavar="GATE", multiple=True, help='Such as "f1_macro >= 0.8". Repeatable.'
)
@click.option(
    "--require-same-test-set/--no-require-same-test-set",
    default=True,
    show_default=True,
    help="Fail a gate against the baseline when the test sets differ.",
)
@click.option("--title", help="The report's heading.")
@click.option("--dataset-name", metavar="NAME", help="The default is the name of the labels' file.")
@click.option(
    "--notes", metavar="MARKDOWN", help="Notes for the reviewer, shown under the verdict."
)
@click.option(
    "--notes-file", type=_EXISTING_PATH, metavar="FILE", help="A UTF-8 file with the notes."
)
@click.option(
    "--metadata", metavar="NAME=VALUE", multiple=True, help="Such as Author=Risk. Repeatable."
)
@click.option(
    "--template-directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Jinja2 templates that override the built-in ones.",
)
@click.option(
    "--run-id",
    metavar="ID",
    help="Log to this MLflow run, in the store that MLFLOW_TRACKING_URI names.",
)
@click.option(
    "--name",
    default="eval",
    show_default=True,
    help="The prefix of the metric keys and the directory in the run.",
)
@click.option("--step", type=int, help="The step to log at.")
@click.option(
    "--model-id", metavar="ID", help="The logged model that the report is about: an id or a URI."
)
@click.option(
    "--log-predictions", is_flag=True, help="Also log the rows, for a later paired comparison."
)
@click.version_option(VERSION, prog_name="evalreport")
def main(**parameters: Any) -> None:
    """Evaluate the predictions in FILE, or two directories of masks, and write a report."""
    _run_and_exit("run", parameters)


_EXCLUDED_FROM_COMPARE = {
    "background_label",
    "spacing",
    "source",
    "predicted_masks",
    "outputs",
    "baseline",
    "primary_metric",
    "equivalence_margin",
    "metrics",
    "require",
    "require_same_test_set",
    "title",
    "dataset_name",
    "notes",
    "notes_file",
    "metadata",
    "template_directory",
    "step",
    "log_predictions",
    "exact",
    "example",
}


@click.command(
    params=[param for param in main.params if param.name not in _EXCLUDED_FROM_COMPARE],
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
)
@click.argument("models", nargs=-1, metavar="A B ...")
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A .html or .md file to write. Default: leaderboard.html or datasets.html, without a run.",
)
@click.option(
    "--metric",
    "compared_keys",
    metavar="KEY",
    multiple=True,
    help="The metric to compare. Repeat it to add columns.",
)
@click.option(
    "--datasets", is_flag=True, help="The arguments are one model on several data sets, in order."
)
@click.option(
    "--group-by", metavar="params.NAME", multiple=True, help="Runs with equal values are seeds."
)
def compare(**parameters: Any) -> None:
    """Rank prediction files, reports or run ids, and test which could be the best.

    NAME=A,B,C makes A, B and C the seeds of one configuration.
    """
    _run_and_exit("run_compare", parameters)


def _run_and_exit(function_name: str, parameters: dict[str, Any]) -> None:
    """Import and call `function_name` from run.py, and exit with the status of its result.

    The status is 0 for a true result, 1 for a false one, and 2 for any exception.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Such as cp1252, which has no minus sign.
            stream.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # Skips the collections of every module's objects at exit.
    try:
        with disable_gc_during_import():
            commands = import_module("evalreport.cli.run")
        passed = getattr(commands, function_name)(parameters)
    except (Exception, KeyboardInterrupt) as error:  # Python's status 1 would mean a failed gate.
        cause = "" if isinstance(error, InputError | UploadError) else f"{type(error).__name__}: "
        message = format_error_with_flags(error) if isinstance(error, InputError) else str(error)
        click.echo(
            "\n".join(map(escape_control_characters, f"Error: {cause}{message}".split("\n"))),
            err=True,
        )
        sys.exit(2)
    sys.exit(0 if passed else 1)
