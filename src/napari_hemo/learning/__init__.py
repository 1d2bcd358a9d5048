"""Reducers, classifiers and their saved forms, for the supervised jobs."""
