"""A pytest plugin under which the suite takes this CPU for one without bfloat16."""

import torch

torch.cpu._is_avx512_bf16_supported = lambda: False
