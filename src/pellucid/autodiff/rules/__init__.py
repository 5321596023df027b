"""The gradient of each operator. To add one, write its rule and put it in its module's table."""

from pellucid.autodiff.rules import (
    activations,
    arithmetic,
    convolution,
    indexing,
    matrices,
    norms,
    pooling,
    reductions,
    resampling,
)
from pellucid.autodiff.rules.convolution import stem_from_pieces
from pellucid.autodiff.rules.pieces import Part, total
from pellucid.autodiff.rules.rule import Rule
from pellucid.autodiff.rules.shortcuts import shortcut

__all__ = ["FAMILIES", "RULES", "STEPWISE", "Part", "shortcut", "stem_from_pieces", "total"]

FAMILIES: dict[str, dict[str, Rule]] = {
    "Arithmetic": arithmetic.RULES,
    "Activations": activations.RULES,
    "Convolution": convolution.RULES,
    "Pooling": pooling.RULES,
    "Matrices": matrices.RULES,
    "Norms": norms.RULES,
    "Reductions": reductions.RULES,
    "Shape and indexing": indexing.RULES,
    "Resampling": resampling.RULES,
}

RULES = {name: rule for family in FAMILIES.values() for name, rule in family.items()}

STEPWISE = frozenset({"Ceil", "Floor", "Hardmax", "Round", "Sign", "StopGradient"})
"""Operators with float outputs whose true gradient is zero."""
