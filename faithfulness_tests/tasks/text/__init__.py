"""Text classification, with saliency per whole word."""
