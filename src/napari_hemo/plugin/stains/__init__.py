"""The layers and widgets of stain outlines and classifiers."""
