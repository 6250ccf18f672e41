"""The proof that an expression is a minimum of convex pieces, by rewriting each piece in atoms.

A piece is an affine function plus atoms with positive weights. An atom's arguments are affine, or are themselves
pieces where the atom rises with them.
"""

import math
from functools import cache

from backtilt.pde.hopf.algebra import Node, Sum, Unproved, as_squares, combine, constant, is_a, is_quadratic, node

MAX_PIECES = 256
_KNOWN = ("power", "product", "exp", "max", "logsumexp")


def convex_pieces(value: Sum) -> list[Sum]:
    """Convex sums of atoms whose minimum is this value."""
    prover, pending, pieces = _Prover(), [value], []
    while pending:
        piece = pending.pop()
        fork = next((key for key, weight in piece.nodes.items() if weight < 0 and _branches(key)), None)
        if fork is None:
            pieces.append(piece)
        else:
            rest = piece - Sum({fork: piece.terms[fork]})
            pending += [rest + piece.terms[fork] * branch for branch in _branches(fork)]
        if len(pending) + len(pieces) > MAX_PIECES:
            raise Unproved(f"is a minimum of more than {MAX_PIECES} pieces")
    return [prover.convex(piece, False) for piece in dict.fromkeys(pieces)]


def _branches(key: Node) -> tuple[Sum, ...]:
    """The sums of which it is the greatest, if it is a maximum."""
    if key.kind == "power" and key.power == 1:
        return key.arguments[0], -key.arguments[0]
    return key.arguments if key.kind == "max" else ()


class _Prover:
    def __init__(self) -> None:
        self.convex = cache(self._convex)  # a definition may be used many times over

    def _convex(self, value: Sum, nested: bool) -> Sum:
        value = as_squares(value)
        for key, weight in value.nodes.items():
            _require_known(key)
            if key.kind == "product" or (weight < 0 and is_quadratic(key)):
                raise Unproved("has a quadratic part that is not positive semidefinite")
            if weight < 0:
                raise Unproved("subtracts a convex term, or has a minimum inside another function")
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
        if greatest := is_a(key, "max"):
            terms, offset = [(weight * entry).only for entry in key.arguments], 0.0
        else:
            base = base.squares
            terms, offset = list(base.nodes.items()), base.constant
        if not base.affine.is_constant or not all(is_a(key, "power") and weight > 0 for key, weight in terms):
            return None
        degree = terms[0][0].power if terms else 0
        power = round(degree * exponent, 14)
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
        for key in value.nodes:
            _require_known(key)
        raise Unproved("takes a power or the absolute value of something that is not linear and may change sign")


def _require_known(key: Node) -> None:
    if key.kind not in _KNOWN:
        raise Unproved(key.kind)
