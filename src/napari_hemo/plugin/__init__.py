"""The napari plugin: readers, writers, samples, layers and widgets."""
