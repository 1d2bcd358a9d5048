"""The cube explorer widget."""
