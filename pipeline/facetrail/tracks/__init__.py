"""The track table and its file formats."""

import lazy_loader

# Writing needs numba and reading needs Arrow; neither should wait for the other's import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
