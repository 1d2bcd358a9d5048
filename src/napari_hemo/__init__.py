"""Find and measure blood in images.

Public names load on first use, so that importing the package stays cheap.
"""

import lazy_loader

from napari_hemo._import_hook import register_with_magicgui

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
register_with_magicgui()
