"""Plots and reports, shared by the widgets and the saved results."""
