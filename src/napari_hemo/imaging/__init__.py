"""Image operations that are shared by several jobs."""
