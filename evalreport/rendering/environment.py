"""The Jinja2 environment and its filters."""

import contextlib
import re
from functools import cache

from jinja2 import (
    BaseLoader,
    Environment,
    FileSystemBytecodeCache,
    PackageLoader,
    StrictUndefined,
    select_autoescape,
)
from jinja2.bccache import Bucket

from evalreport.utils import formatting
from evalreport.version import VERSION

BUILT_IN_LOADER = PackageLoader("evalreport.templates", "")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|~&#$!]|:(?=\S)|(?<=www)\.")


def escape_markdown(value: object, *, use_entities: bool = False) -> str:
    """Return `str(value)` escaped so that Markdown renders it literally.

    `use_entities` writes HTML entities instead of backslash escapes. MLflow's renderer needs them,
    since it supports only some backslash escapes, but they are harder to read in a file.
    """
    text = formatting.escape_control_characters(str(value))
    if use_entities:
        escaped = _MARKDOWN_SYNTAX.sub(lambda match: f"&#{ord(match[0])};", text)
        return escaped.replace("@", "&#64;")
    # A word joiner keeps "@name" from becoming a mention.
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text).replace("@", "@\u2060")


class _TemplateCache(FileSystemBytecodeCache):
    """A cache of compiled templates, which saves a tenth of the time of a first call."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        """Write `bucket`, ignoring OSError so that a full disk does not fail the report."""
        with contextlib.suppress(OSError):
            super().dump_bytecode(bucket)


def _create_template_cache() -> _TemplateCache | None:
    """Return a cache in Jinja's per-user temporary directory, or None if that is unusable."""
    try:
        return _TemplateCache(pattern=f"evalreport-{VERSION}-%s.cache")
    except (OSError, RuntimeError):
        return None


@cache
def get_environment() -> Environment:
    """Return the shared environment of the built-in templates."""
    return create_environment(BUILT_IN_LOADER)


def create_environment(loader: BaseLoader) -> Environment:
    """Return an environment for `loader`, which autoescapes all but the Markdown templates."""
    environment = Environment(
        loader=loader,
        autoescape=select_autoescape(disabled_extensions=["md.j2"], default=True),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_create_template_cache(),
    )
    environment.filters["markdown"] = escape_markdown
    environment.filters["quantity"] = formatting.format_quantity
    environment.filters["number"] = formatting.format_number
    return environment
