"""What each piece of an intermittent run costs on one device."""

from collections.abc import Iterable
from typing import NamedTuple

from brownout.abi.fram import Layout
from brownout.abi.model import BLOCK_BYTES
from brownout.device import Capacitor, Device
from brownout.energy import Predictor, Price
from brownout.plan import Plan
from brownout.plan.checkpoints import Stage, Traffic, block_count

FREE = Price(0.0, 0.0, 0.0)

_POLL_SHARE_W = 8e-3
"""While waiting, the voltage is read eight times in the time that 1 mW takes to fill a charge."""
_POLL_RANGE_S = (0.005, 0.25)


def total(prices: Iterable[Price]) -> Price:
    energy, upper, duration, flags = zip(FREE, *prices, strict=True)
    return Price(sum(energy), sum(upper), sum(duration), tuple(dict.fromkeys(sum(flags, ()))))


class Linear(NamedTuple):
    """The price of moving blocks between RAM and FRAM."""

    base: Price
    block: Price

    def of(self, blocks: int) -> Price:
        base, block = self
        return Price(
            base.energy_j + blocks * block.energy_j,
            base.upper_j + blocks * block.upper_j,
            base.duration_s + blocks * block.duration_s,
        )


class Charge(NamedTuple):
    """One slice at its worst: alone in a charge, after a cold boot."""

    traffic: Traffic
    boot: Price
    restore: Price
    work: Price
    checkpoint: Price

    @property
    def upper_j(self) -> float:
        return (
            self.boot.upper_j + self.restore.upper_j + self.work.upper_j + self.checkpoint.upper_j
        )


class Costs:
    """The predictor's prices, with the application's own draw and the capacitor's leakage."""

    def __init__(self, plan: Plan, device: Device, capacitor: Capacitor, predictor: Predictor):
        self._plan, self._application = plan, device.application
        self._capacitor, self._predictor = capacitor, predictor.on(capacitor)
        self._words = Layout(block_count(plan)).map_words
        self.check = self._runtime("check")
        self.boot = total(
            (self._runtime("boot", words=self._words), _own(device.application.boot_j))
        )
        self.restore = self._linear("restore")
        self.checkpoint = self._linear("checkpoint", words=self._words)
        self._dispatch = self._linear("dispatch", "words")

        low_s, high_s = _POLL_RANGE_S
        self.poll_s = min(max(capacitor.usable_j / _POLL_SHARE_W, low_s), high_s)
        self.poll = total((self._runtime("sleep", microseconds=1e6 * self.poll_s), self.check))

        copied = plan.graph.input.size_bytes + (plan.targets.size_bytes if plan.targets else 0)
        self._intake = total(
            (self._runtime("copy", bytes=copied), _own(self._application.sensor_j))
        )
        # Whatever the application does with a result, there is energy to keep it in the FRAM.
        kept = self.checkpoint.of(-(-plan.graph.output.size_bytes // BLOCK_BYTES))
        radio_j = self._application.radio_j
        self._delivery = Price(radio_j, max(radio_j, kept.upper_j), kept.duration_s)

    def charge(self, stage: Stage, begin: int, end: int) -> Charge:
        traffic = stage.traffic(begin, end)
        if stage.step:
            whole = (begin, end) == (stage.step.begin, stage.step.end)
            step = stage.step if whole else stage.step.slice(begin, end)
            own = self._drained(self._predictor.price(step, self._plan.target))
        else:
            own = self._intake if stage.is_intake else self._delivery
        restored = traffic.restored.bit_count()
        return Charge(
            traffic,
            self.boot,
            self.restore.of(restored) if restored else FREE,
            # The voltage is read only when the last reading no longer covers what comes next.
            total(
                (own, self._dispatch.of(len(traffic.words())), Price(0.0, self.check.upper_j, 0.0))
            ),
            self.checkpoint.of(traffic.changed.bit_count()),
        )

    def _runtime(self, cost: str, **counts: float) -> Price:
        return self._drained(self._predictor.runtime(cost, self._plan.target, **counts))

    def _linear(self, cost: str, count: str = "blocks", **others: float) -> Linear:
        none, one = (self._runtime(cost, **others, **{count: n}) for n in (0, 1))
        energy, upper, duration = (a - b for a, b in zip(one[:3], none[:3], strict=True))
        return Linear(none, Price(energy, upper, duration))

    def _drained(self, price: Price) -> Price:
        capacitor = self._capacitor
        coulombs = (capacitor.leakage_a + self._application.sleep_a) * price.duration_s
        if not coulombs:
            return price
        return price._replace(
            energy_j=price.energy_j + coulombs * (capacitor.on_v + capacitor.off_v) / 2,
            upper_j=price.upper_j + coulombs * capacitor.on_v,
        )


def _own(energy_j: float) -> Price:
    return Price(energy_j, energy_j, 0.0)
