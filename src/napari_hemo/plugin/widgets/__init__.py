"""Components shared by the widgets: controls, background tasks and result views."""
