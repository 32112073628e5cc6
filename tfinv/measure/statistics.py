"""Where the first release had `probabilities`, for the programs that import it from here."""

from tfinv.results.statistics import probabilities

__all__ = ["probabilities"]
