"""The rules. Each is one class in a file of its own, and is listed here once."""

from rocmonitor.alerts.rules.auc_drop import AucDrop
from rocmonitor.alerts.rules.base import FEWEST_LABELS, PeriodRule, PresentRule, Rule
from rocmonitor.alerts.rules.calibration import Calibration
from rocmonitor.alerts.rules.fall_in_reference import FallInReference
from rocmonitor.alerts.rules.flag_rate import FlagRate
from rocmonitor.alerts.rules.labels_stopped import LabelsStopped
from rocmonitor.alerts.rules.limits import AucFloor, FprCeiling
from rocmonitor.alerts.rules.missing_scores import MissingScores
from rocmonitor.alerts.rules.no_data import NoData
from rocmonitor.alerts.rules.no_positives import NoPositives
from rocmonitor.alerts.rules.reference_at_chance import ReferenceAtChance
from rocmonitor.alerts.rules.score_shift import SHIFTED_PSI, ScoreShift
from rocmonitor.alerts.rules.source_error import SourceError
from rocmonitor.alerts.rules.threshold_drift import ThresholdDrift
from rocmonitor.alerts.rules.unmatched_labels import UnmatchedLabels
from rocmonitor.alerts.rules.worse_reference import WorseReference
from rocmonitor.errors import InputError, did_you_mean

__all__ = ["FEWEST_LABELS", "PERIOD_RULES", "PRESENT_RULES", "RULES", "SHIFTED_PSI", "check_rule", "rules_of_chart"]

# In the order in which a message tells of them.
_LISTED: tuple[type[Rule], ...] = (
    MissingScores,
    UnmatchedLabels,
    NoPositives,
    LabelsStopped,
    AucDrop,
    AucFloor,
    WorseReference,
    FallInReference,
    ReferenceAtChance,
    FlagRate,
    FprCeiling,
    ThresholdDrift,
    ScoreShift,
    Calibration,
    NoData,
    SourceError,
)
RULES = {rule.name: rule for rule in _LISTED}
PERIOD_RULES = [rule for rule in _LISTED if issubclass(rule, PeriodRule)]
PRESENT_RULES = [rule for rule in _LISTED if issubclass(rule, PresentRule)]


def rules_of_chart(chart: str) -> tuple[str, ...]:
    """The names of the rules whose incidents are shaded on the chart of this history column."""
    return tuple(name for name, rule in RULES.items() if rule.chart == chart)


def check_rule(name: str) -> None:
    """Raise an `InputError` with a hint if there is no rule of this name."""
    if name not in RULES:
        raise InputError(f'There is no rule "{name}".{did_you_mean(name, RULES)} The rules: {", ".join(RULES)}.')
