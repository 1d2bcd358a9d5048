"""The layers and widgets of spatter analysis."""
