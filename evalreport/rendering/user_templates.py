"""Templates from the user's `template_directory`, which override the built-in ones."""

import base64
import logging
import mimetypes
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, FileSystemLoader, PrefixLoader, TemplateSyntaxError
from jinja2.loaders import split_template_path

from evalreport.rendering.environment import BUILT_IN_LOADER, create_environment, get_environment
from evalreport.results.report import Results
from evalreport.utils.errors import TemplateError, mark_argument

_LOGGER = logging.getLogger("evalreport")


@dataclass(frozen=True)
class UserTemplates:
    """A directory of templates, and the source of their `report` variable."""

    directory: str | PathLike[str]
    build_report: Callable[[Results], object]
    """Returns the public report of the results that are rendered."""


class _DirectoryLoader(FileSystemLoader):
    """A loader that reports the location of a decoding error."""

    def get_source(
        self, environment: Environment, template: str
    ) -> tuple[str, str, Callable[[], bool]]:
        """Return the source of `template`, or raise `TemplateSyntaxError` unless it is UTF-8."""
        try:
            source, path, is_current = super().get_source(environment, template)
        except UnicodeDecodeError as error:
            raise TemplateSyntaxError(
                "The file is not UTF-8. Convert a text file, or embed an image with data_uri.",
                error.object.count(b"\n", 0, error.start) + 1,
                filename=str(Path(self.searchpath[0], template)),
            ) from None
        return source.removeprefix("\ufeff"), path, is_current


def resolve_template_directory(directory: str | PathLike[str]) -> Path:
    """Return the absolute path of `directory`, or raise `TemplateError` if it is no directory."""
    if not isinstance(directory, str | PathLike) or not Path(directory).is_dir():
        raise TemplateError(
            f"{mark_argument('template_directory', str(directory))} is not a directory. Pass the "
            "directory that contains report.html.j2."
        )
    return Path(directory).resolve()


@contextmanager
def open_environment(templates: UserTemplates | None, results: Results) -> Iterator[Environment]:
    """Yield the environment that renders `results`, which is the built-in one without `templates`.

    Raises
    ------
    TemplateError
        If the directory does not exist, or a template fails inside the `with` statement.
    """
    if templates is None:
        yield get_environment()
        return
    directory = resolve_template_directory(templates.directory)
    if not any((directory / name).is_file() for name in BUILT_IN_LOADER.list_templates()):
        _LOGGER.warning("No file in %s has a template's name, such as report.html.j2.", directory)
    loaders = [PrefixLoader({"evalreport": BUILT_IN_LOADER}), _DirectoryLoader(directory)]
    environment = create_environment(ChoiceLoader([*loaders, BUILT_IN_LOADER]))
    environment.globals["report"] = templates.build_report(results)
    environment.filters["data_uri"] = lambda name: _encode_data_uri(directory, name)
    try:
        yield environment
    except Exception as error:
        if (location := _find_error_location(error, directory)) is None:
            raise
        cause = error.message if isinstance(error, TemplateSyntaxError) else error
        raise TemplateError(
            f"Could not render {location[0]}, line {location[1]}: {type(error).__name__}: {cause}"
        ) from error


def _encode_data_uri(directory: Path, name: str) -> str:
    """Return the content of the file `name` in `directory` as a data URI."""
    content = directory.joinpath(*split_template_path(name)).read_bytes()
    media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _find_error_location(error: Exception, directory: Path) -> tuple[str, int | None] | None:
    """Return the innermost template file and line of `error`, preferring one in `directory`.

    Return None if `error` was not raised in a template.
    """
    if isinstance(error, TemplateSyntaxError) and error.filename:
        return error.filename, error.lineno
    # Jinja rewrites the traceback, so that a template's frame has its file and line.
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.endswith(".py")
    ]
    user_frames = [frame for frame in frames if Path(frame.filename).is_relative_to(directory)]
    candidates = user_frames or [frame for frame in frames if frame.filename.endswith(".j2")]
    return (candidates[-1].filename, candidates[-1].lineno) if candidates else None
