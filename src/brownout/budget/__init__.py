"""Whether a plan fits a device, where to cut it so that it does, and how long it then takes."""

from brownout.budget.assess import Budget, assess
from brownout.budget.forecast import forecast
from brownout.budget.rule import Forecast

__all__ = ["Budget", "Forecast", "assess", "forecast"]
