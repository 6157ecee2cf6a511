"""Tanh."""

from brownout.ops._squash import TANH, Squash

OPERATOR = Squash(TANH, floor=-1.0)
