"""A stand-in for a GPU. Tensors on "cpu:1" are computed as any others, but they refuse to mix with those on "cpu"."""

from unittest.mock import patch
from weakref import WeakSet

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from faithfulness_tests.data.inputs import tensors_in

DEVICE = torch.device("cpu:1")
INDEXING = ("__getitem__", "__setitem__")  # an index may lie on the CPU
PLAIN_FACTS = ("shape", "ndim", "dtype", "layout", "is_nested", "is_leaf", "requires_grad")  # asked for very often
MAY_MIX = ("copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "reshape_as")
MAY_MIX += ("_pack_padded_sequence", "_pad_packed_sequence", "lstm", "gru")  # whose lengths must lie there


class SecondDevice(TorchFunctionMode):
    def __init__(self, has_doubles=True):
        super().__init__()
        self.has_doubles = has_doubles  # Apple's GPUs have none
        self.memories = WeakSet()  # so that views and a module's parameters are known too
        self.uploads = 0
        self.downloads = 0

    def holds(self, tensor):
        return not torch.nn.parameter.is_lazy(tensor) and tensor.untyped_storage() in self.memories

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if function is F.multi_head_attention_forward:  # within which the suite reads the weights
            with patch.object(F, "has_torch_function", lambda _: False), self:
                return function(*args, **kwargs)
        if name == "__get__" and function.__self__.__name__ in PLAIN_FACTS:
            return function(*args)
        given = tensors_in([*args, *kwargs.values()])
        are_there = list(map(self.holds, given))
        is_there = bool(given) and are_there[0]
        if name == "__get__" and function.__self__.__name__ == "device" and is_there:
            return DEVICE
        if name in ("numpy", "__array__") and is_there and not kwargs.get("force"):
            raise TypeError("can't convert a cpu:1 tensor to numpy. Use Tensor.cpu() first.")
        named = [torch.device(each) for each in (*args, kwargs.get("device")) if _is_device(each)]
        if name in ("to", "cpu", "type_as") or named:
            to_there = named[0] == DEVICE if named else name != "cpu" and self.holds(given[-1])
            if to_there and kwargs.get("generator"):
                raise RuntimeError("Expected a cpu:1 generator")
            result = function(*args, **kwargs)
            if not isinstance(result, torch.Tensor):
                return result
            moves = bool(given) and is_there != to_there
            self.uploads += moves and to_there
            self.downloads += moves and not to_there
            return self._placed(result.clone() if moves else result, to_there)
        to_there = any(are_there)
        if not kwargs.get("generator") and (not to_there or all(are_there)):
            return self._placed(function(*args, **kwargs), to_there)
        checked = given if name not in INDEXING else [given[0], *tensors_in(args[2:])]
        stray = [tensor for tensor in checked if not self.holds(tensor) and tensor.ndim and tensor.numel()]
        if to_there and name not in MAY_MIX and not name.startswith("new_") and (stray or kwargs.get("generator")):
            raise RuntimeError(f"{name} expected all tensors to be on the same device, but found cpu:1 and cpu")
        return self._placed(function(*args, **kwargs), is_there if name in MAY_MIX else to_there)

    def _placed(self, result, is_there):
        for tensor in tensors_in(result) if is_there else ():
            if tensor.dtype == torch.float64 and not self.has_doubles:
                raise TypeError("cpu:1 has no float64")
            self.memories.add(tensor.untyped_storage())
        return result


def _is_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value.startswith("cpu"))
