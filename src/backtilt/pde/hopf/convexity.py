"""The proof that an expression is a minimum of convex pieces, by rewriting each piece in atoms.

A piece is an affine function plus atoms with positive weights. An atom's arguments are affine, or are themselves
pieces where the atom rises with them.
"""

import math
from collections.abc import Iterable
from functools import cache
from itertools import product

from backtilt.pde.hopf import algebra
from backtilt.pde.hopf.algebra import Node, Sum, Unproved, as_squares, combine, constant, is_a, is_quadratic, node

MAX_PIECES = 256


def convex_pieces(value: Sum) -> list[Sum]:
    """Convex sums of atoms whose minimum is this value."""
    if value.unknown:
        raise Unproved(value.unknown)
    prover = _Prover()
    return [prover.convex(piece, False) for piece in prover.split(value)]


def _branches(key: Node) -> tuple[Sum, ...]:
    """The sums of which it is the greatest, if it is a maximum."""
    if key.kind == "power" and key.power == 1:
        return key.arguments[0], -key.arguments[0]
    return key.arguments if key.kind == "max" else ()


def _choices(options: list[list[Sum]]) -> Iterable[tuple[Sum, ...]]:
    if math.prod(map(len, options)) > MAX_PIECES:
        raise Unproved(f"is a minimum of more than {MAX_PIECES} pieces")
    return product(*options)


def _cancel_maxima(value: Sum) -> Sum:
    """Write max(a, b) as (a + b + |a − b|) / 2 wherever |a − b| is subtracted, as it is in logaddexp."""
    parts = [value]
    for key, weight in value.nodes.items():
        if key.kind == "max" and len(key.arguments) == 2 and weight > 0:
            a, b = key.arguments
            gaps = (node("power", [gap]) for gap in (a - b, b - a))
            if gap := next((gap for gap in gaps if value.terms.get(gap.only[0], 0) < 0), None):
                parts += [Sum({key: -weight}), weight / 2 * (a + b + gap)]
    return algebra.total(parts)


class _Prover:
    def __init__(self) -> None:
        self.split, self.convex = cache(self._split), cache(self._convex)  # a definition may be used many times over

    def _split(self, value: Sum) -> list[Sum]:
        """Sums whose minimum is this value. A minimum comes out of any function that rises with it."""
        value = _cancel_maxima(value)
        options = [self._split_term(key, weight) for key, weight in value.nodes.items()]
        return list(dict.fromkeys(algebra.total([value.affine, *choice]) for choice in _choices(options)))

    def _split_term(self, key: Node, weight: float) -> list[Sum]:
        if weight < 0 and _branches(key):
            return [part for branch in _branches(key) for part in self.split(weight * branch)]
        if weight > 0 and any(argument.nodes for argument in key.arguments):
            options = [self.split(argument) for argument in key.arguments]
            if key.kind != "power":
                return [weight * node(key.kind, choice) for choice in _choices(options)]
            if all(part.nonnegative for part in options[0]):
                return [weight * algebra.magnitude(part, key.power) for part in options[0]]
        return [Sum({key: weight})]

    def _convex(self, value: Sum, nested: bool) -> Sum:
        value = as_squares(value)
        for key, weight in value.nodes.items():
            if key.kind == "product" or (weight < 0 and is_quadratic(key)):
                raise Unproved("has a quadratic part that is not positive semidefinite")
            if weight < 0:
                raise Unproved("subtracts a convex term")
        parts, rest = [(1.0, value.affine)], dict(value.nodes)
        # One norm in place of many terms: squares then have one curvature, and nested terms one more unknown.
        for order in (2, 1) if nested else (2,):
            terms = {key: w for key, w in rest.items() if is_a(key, "power") and key.power == order}
            if terms := {key: w for key, w in terms.items() if not key.arguments[0].nodes}:
                parts.append((1.0, self._norm(list(terms.items()), order, order, order)))
                rest = {key: weight for key, weight in rest.items() if key not in terms}
        return combine(parts + [(weight, self._atom(key)) for key, weight in rest.items()])

    def _atom(self, key: Node) -> Sum:
        if key.kind == "power":
            return self._power(key.arguments[0], key.power)
        if key.kind == "max" and (norm := self._of_norm(Sum({key: 1.0}), 1)):
            return norm
        return node(key.kind, [self.convex(argument, True) for argument in key.arguments])

    def _power(self, base: Sum, exponent: float) -> Sum:
        if base.nodes and base.nonnegative and (norm := self._of_norm(base, exponent)):
            return norm
        if exponent < 1:
            raise Unproved("takes a root of something other than a sum of squares or of like powers")
        return node("power", [self._size(base)], exponent)

    def _of_norm(self, base: Sum, exponent: float) -> Sum | None:
        """base^exponent, if that is a power, from 1, of a norm."""
        key, weight = base.only
        if greatest := is_a(key, "max") and weight > 0:
            terms, offset = [(weight * entry).only for entry in key.arguments], 0.0
        else:
            base = base.squares
            terms, offset = list(base.nodes.items()), base.constant
        if not base.affine.is_constant or not all(is_a(key, "power") and weight > 0 for key, weight in terms):
            return None
        degree = terms[0][0].power if terms else 0
        power = algebra.times(degree, exponent)
        if degree < 1 or power < 1 or offset < 0 or any(key.power != degree for key, _ in terms):
            return None
        terms += [(Node("power", (constant(1),)), offset)] if offset else []
        return self._norm(terms, degree, math.inf if greatest else degree, power)

    def _norm(self, terms: list[tuple[Node, float]], degree: float, order: float, power: float) -> Sum:
        entries = [weight ** (1 / degree) * self._size(key.arguments[0]) for key, weight in terms]
        condition = max(key.condition for key, _ in terms)
        if power in (1, 2):
            return node("norm", entries, power, order, condition)
        return node("power", [node("norm", entries, 1, order, condition)], power)

    def _size(self, value: Sum) -> Sum:
        """An argument for an atom that rises with its absolute value."""
        if not value.nodes:
            return value
        for signed in value, -value:
            if signed.nonnegative:
                return self.convex(signed, True)
        raise Unproved("takes a power or the absolute value of something that is not linear and may change sign")
