"""How a study runs under pytest: options, selection, shared training, the gate and the summary."""
