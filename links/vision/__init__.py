"""ImageNet classifiers, whose trained weights are loaded from .npz files."""
