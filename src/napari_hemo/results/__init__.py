"""Result directories: the run record, provenance, locking and safe overwrites."""
