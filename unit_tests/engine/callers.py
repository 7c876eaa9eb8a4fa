"""Watching who calls a model."""

import sys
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
        caller = None
        frame = sys._getframe()
        while frame := frame.f_back:  # `traceback` would work out each line's number, which is most of the cost
            file = frame.f_code.co_filename
            if file.startswith(MAY_CALL):
                return
            if not caller and "site-packages" not in file:
                caller = frame.f_code.co_name
        callers.add(caller)

    with register_module_forward_pre_hook(note):
        yield callers
