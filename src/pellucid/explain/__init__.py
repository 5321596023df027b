"""Why a vision model answered as it did, and how little it takes to change its answer."""

import lazy_loader

# __init__.pyi lists the names. Each is imported on first use, which keeps start-up quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
