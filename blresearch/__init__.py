"""Walk-forward Black-Litterman research on pandas.

Names load on first use, so importing the package, or asking the command for help, costs nothing.
`__init__.pyi` lists them.
"""

import lazy_loader

__version__ = "0.3.0.dev0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
