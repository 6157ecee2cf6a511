"""From a Graph to steps and a memory map. Nothing here knows about joules."""

from brownout.plan.plan import Plan
from brownout.plan.planner import make_plan
from brownout.plan.training import Training

__all__ = ["Plan", "Training", "make_plan"]
