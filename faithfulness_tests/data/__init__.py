"""Files in, samples and folds out."""
