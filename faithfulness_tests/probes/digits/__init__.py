"""The digit study of Li et al.: classifiers, attribution methods, and their alignment with LDA."""
