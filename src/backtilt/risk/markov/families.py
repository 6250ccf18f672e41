"""The family of tilts of each kind of chain and lattice."""

from collections.abc import Callable

import numpy as np

from backtilt.models.lattices import Ising, Lattice
from backtilt.models.paths import Discounted, Ergodic, Hitting, Horizon, PathQuantity
from backtilt.risk.family import Family
from backtilt.risk.markov.discounted import DiscountedFamily
from backtilt.risk.markov.ergodic import ErgodicFamily
from backtilt.risk.markov.hitting import HittingFamily
from backtilt.risk.markov.horizon import HorizonFamily
from backtilt.risk.markov.lattices import SolvedFamily, SpinChainFamily

_FAMILIES: dict[type, Callable[..., Family]] = {
    Ergodic: ErgodicFamily,
    Horizon: HorizonFamily,
    Hitting: HittingFamily,
    Discounted: DiscountedFamily,
}


@np.errstate(all="ignore")
def family_of(model: PathQuantity | Lattice, check: Callable[[], None]) -> Family:
    """`check` raises when time is up."""
    return _FAMILIES[type(model)](model, check) if isinstance(model, PathQuantity) else lattice_family(model, check)


def lattice_family(model: Lattice, check: Callable[[], None]) -> SolvedFamily | SpinChainFamily:
    return SolvedFamily(model) if isinstance(model, Ising) and model.kind != "chain" else SpinChainFamily(model, check)
