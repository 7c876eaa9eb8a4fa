"""The only caller of models: measurements say what they need, and the engine decides how it runs."""
