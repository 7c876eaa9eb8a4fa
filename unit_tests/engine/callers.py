"""Watching who calls a model."""

import traceback
from contextlib import contextmanager
from pathlib import Path

from torch.nn.modules.module import register_module_forward_pre_hook

import faithfulness_tests

PACKAGE = Path(faithfulness_tests.__file__).parent
MAY_CALL = (str(PACKAGE / "engine"), str(PACKAGE / "models" / "training.py"))


@contextmanager
def calls_from_elsewhere():
    """Gives the names of the functions that run a module, where neither the engine nor a training has asked."""
    callers = set()

    def note(module, _):
        codes = [frame.f_code for frame, _ in traceback.walk_stack(None)]
        if not any(code.co_filename.startswith(MAY_CALL) for code in codes):
            callers.add(next(code.co_name for code in codes if "site-packages" not in code.co_filename))

    with register_module_forward_pre_hook(note):
        yield callers
