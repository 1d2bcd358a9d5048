"""The layers and widgets of vein detection."""
