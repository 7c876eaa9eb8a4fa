"""Question answering: prompts, the kinds of model that answer them, and the task."""
