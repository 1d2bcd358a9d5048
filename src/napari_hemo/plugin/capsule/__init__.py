"""The layers and widgets of capsule review."""
