"""What is predicted. Each target is one module, registered here."""

from scenebench.data.splits import Splits
from scenebench.targets.contract import Target
from scenebench.targets.events import EVENTS
from scenebench.targets.multiple import MULTIPLE
from scenebench.targets.regression import REGRESSION
from scenebench.targets.single import SINGLE

TARGETS: dict[str, Target] = {
    target.name: target for target in (SINGLE, MULTIPLE, EVENTS, REGRESSION)
}


def get_target(splits: Splits) -> Target:
    """Return the target that encoded `splits.labels`."""
    return TARGETS[splits.target]
