"""Absorption spectra and light transport."""
