"""Cubes, spectra, the streaming engine and the method registry."""
