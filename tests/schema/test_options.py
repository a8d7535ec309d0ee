"""The public calls document themselves."""

import doctest
import inspect
import pydoc

import pytest

from evalreport import Accumulator, evaluate, log_evaluation
from evalreport.api import accumulator, calls, report
from evalreport.schema.options import Options
from evalreport.schema.row_columns import PER_ROW_OPTIONS
from tests.support import ROOT


@pytest.mark.parametrize("call", [evaluate, log_evaluation, Accumulator])
def test_help_shows_every_option(call):
    text = pydoc.render_doc(call, renderer=pydoc.plaintext)
    assert [name for name in Options.__annotations__ if f"{name} : " not in text] == []
    assert Options.__annotations__.keys() <= inspect.signature(call).parameters.keys()


def test_every_option_is_documented():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in Options.__annotations__ if f"| `{name}` |" not in page] == []
    assert set(PER_ROW_OPTIONS) <= Options.__annotations__.keys()


@pytest.mark.parametrize("module", [accumulator, calls, report])
def test_docstring_examples_pass(module, client):
    outcome = doctest.testmod(module)
    assert outcome.attempted and not outcome.failed
