"""The training samples of `fit_capsule_model.py`. Their augmentation requires PyTorch."""
