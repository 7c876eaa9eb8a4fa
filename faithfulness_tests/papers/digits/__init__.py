"""Li et al. classify images of digits, and compare the saliency with a linear discriminant."""
