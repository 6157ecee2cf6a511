"""Sigmoid."""

from brownout.ops._squash import SIGMOID, Squash

OPERATOR = Squash(SIGMOID, floor=0.0)
