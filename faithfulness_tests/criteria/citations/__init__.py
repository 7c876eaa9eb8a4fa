"""Whether a language model used the passages that its answers cite."""
