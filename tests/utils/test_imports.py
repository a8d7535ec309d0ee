import gc
import subprocess
import sys

import pytest

from evalreport.utils.imports import disable_gc_during_import


@pytest.mark.parametrize("was_enabled", [True, False])
def test_gc_state_is_restored_after_import_error(was_enabled):
    (gc.enable if was_enabled else gc.disable)()
    try:
        with pytest.raises(ImportError), disable_gc_during_import():
            assert not gc.isenabled()
            raise ImportError
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()


@pytest.mark.parametrize("has_frozen_objects", [True, False])
def test_frozen_objects_stay_frozen_and_garbage_stays_collectable(has_frozen_objects):
    script = f"""
import gc, weakref
from evalreport.utils.imports import disable_gc_during_import
gc.freeze() if {has_frozen_objects} else gc.unfreeze()
class Cycle: pass
with disable_gc_during_import():
    import colorsys
    cycle = Cycle()
    cycle.reference, reference = cycle, weakref.ref(cycle)
    del cycle
assert bool(gc.get_freeze_count()) == {has_frozen_objects}
gc.collect()
assert reference() is None
"""
    subprocess.run([sys.executable, "-c", script], check=True)
