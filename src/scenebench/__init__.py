"""Compare audio classifiers, with numbers that can be published."""

from scenebench.api import audit, compare, diff, extract, load, results
from scenebench.base.errors import InputError
from scenebench.base.version import __version__

__all__ = ["InputError", "__version__", "audit", "compare", "diff", "extract", "load", "results"]
