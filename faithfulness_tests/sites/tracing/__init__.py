"""Which place of the input each number in a model stands for. It is read from what the model does, not from shapes."""
