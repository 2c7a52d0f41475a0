"""The sizers by name."""

from collections.abc import Callable, Mapping
from functools import partial

from schedd.policies.sizing.learned import Learned
from schedd.policies.sizing.rules import Percentile, Sizer

SIZERS: Mapping[str, Callable[[], Sizer]] = {
    "requested": Sizer,
    "max": partial(Percentile, 100),
    "percentile": partial(Percentile, 90),
    "learned": Learned,
}
