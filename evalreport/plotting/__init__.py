"""Figures of results that are already computed."""

import contextlib
import os
import sys

# A process that a notebook starts inherits MPLBACKEND, and matplotlib refuses to load if that
# backend is not installed. Our figures use no backend, so it is set only where it can be.
if "matplotlib" not in sys.modules and (_backend := os.environ.pop("MPLBACKEND", None)):
    try:
        import matplotlib as mpl
    finally:
        os.environ["MPLBACKEND"] = _backend
    with contextlib.suppress(ValueError):
        mpl.rcParams["backend"] = _backend
