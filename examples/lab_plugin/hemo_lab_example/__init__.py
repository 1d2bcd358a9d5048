"""A lab's own detector and dock for napari-hemo."""
