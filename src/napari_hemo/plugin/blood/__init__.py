"""The layers and widgets of blood detection."""
