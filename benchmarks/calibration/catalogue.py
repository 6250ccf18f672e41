"""Every case, by name."""

from importlib import import_module

from benchmarks.calibration import stopped
from benchmarks.calibration.case import Case

FAMILIES = ("manufactured", "ridge", "radial", "control", "finance")

CASES = {
    member.name: member
    for package in ("development", "held_out")
    for family in FAMILIES
    for member in vars(import_module(f"{__package__}.{package}.{family}")).values()
    if isinstance(member, Case)
}
_STOPPED = {member.name: member for member in vars(stopped).values() if isinstance(member, Case)}
EVERY = CASES | _STOPPED
SETS = {
    "development": [case for case in CASES.values() if not case.held_out],
    "held-out": [case for case in CASES.values() if case.held_out],
    "all": list(CASES.values()),
    "stopped": list(_STOPPED.values()),
}
