"""Speeds up the lazy import of heavy packages."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def disable_gc_during_import() -> Iterator[None]:
    """Disable garbage collection inside the block, and then restore its previous state.

    Imports create many objects and no garbage. They would trigger collections that traverse all
    objects of MLflow and the training code, which take a third of a first call. For the same
    reason, if the block imports a module, all objects move to the oldest generation untraversed.
    """
    was_enabled, module_count = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            # `unfreeze` would also release any objects that the program has frozen.
            if len(sys.modules) > module_count and not gc.get_freeze_count():
                gc.freeze()
                gc.unfreeze()
            gc.enable()
