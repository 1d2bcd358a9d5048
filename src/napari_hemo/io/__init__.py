"""Readers and writers of file formats, independent of any job."""
