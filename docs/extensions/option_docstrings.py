"""A Griffe extension for the docstrings whose options are filled in at import time."""

import inspect

import griffe


class OptionDocstrings(griffe.Extension):
    """Replace each docstring that has the "{options}" placeholder with its runtime value."""

    def on_instance(self, *, obj, **_):
        """Import `obj` and take its docstring, if the static one has the placeholder."""
        if obj.docstring and "{options}" in obj.docstring.value:
            obj.docstring.value = inspect.getdoc(griffe.dynamic_import(obj.path))
