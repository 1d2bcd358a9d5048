"""Running a job over many inputs, and reopening what it saved."""
