"""Score histograms and everything that is read from them. NumPy only: no clock, no I/O."""

from rocmonitor.stats.counters import Counters, count_groups
from rocmonitor.stats.curve import Point
from rocmonitor.stats.histogram import Histogram
from rocmonitor.stats.profile import ScoreProfile
from rocmonitor.stats.roc import Roc
from rocmonitor.stats.rows import IGNORED, NEGATIVE, POSITIVE, UNLABELLED
from rocmonitor.stats.uncertainty import Comparison

__all__ = [
    "IGNORED",
    "NEGATIVE",
    "POSITIVE",
    "UNLABELLED",
    "Comparison",
    "Counters",
    "Histogram",
    "Point",
    "Roc",
    "ScoreProfile",
    "count_groups",
]
