"""A pytest suite that tells whether a model's saliency is faithful. `__init__.pyi` lists the public names."""

import lazy_loader

# Each is imported on first use: every pytest run in the user's environment loads this package, for its plugin.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
