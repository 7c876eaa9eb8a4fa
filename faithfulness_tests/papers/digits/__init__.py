"""The digits of Li et al.: image classification, with a linear discriminant to compare saliency with."""
