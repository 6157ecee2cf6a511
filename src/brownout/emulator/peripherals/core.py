"""The Cortex-M4's own registers, and its exceptions. Handlers run to their end: none is nested."""

import struct
from collections.abc import Callable, Sequence

from unicorn import arm_const as arm

from brownout.emulator.bus import CORE
from brownout.emulator.cpu import Cpu
from brownout.emulator.machine import Machine
from brownout.emulator.peripherals.base import Interrupter, Peripheral
from brownout.errors import FirmwareError

SUPERVISOR_CALL = 11

_FIRST_IRQ = 16
_FPU_FLAGS = 0x9F
_ENTRY_CYCLES, _RETURN_CYCLES = 12, 10
_TO_THREAD_ON_MAIN_STACK = 0xFFFF_FFF9
_PADDED = 1 << 9
_STACKED = (
    *(getattr(arm, f"UC_ARM_REG_{name}") for name in ("R0", "R1", "R2", "R3", "R12", "LR")),
)
_FLOATS = (*(getattr(arm, f"UC_ARM_REG_D{n}") for n in range(8)), arm.UC_ARM_REG_FPSCR)
_FRAME = struct.Struct("<8I")


class CoreRegisters(Peripheral):
    def __init__(
        self, machine: Machine, cpu: Cpu, sources: Sequence[Interrupter], reset: Callable[[], None]
    ) -> None:
        super().__init__(machine, "CORE", CORE)
        self._cpu = cpu
        self._sources = {source.irq: source for source in sources}
        self._enabled, self._pending = [], []
        for word in range(2):
            enabled = self.add(f"ISER[{word}]", 0xE100 + 4 * word, effect="sets")
            self.add(f"ICER[{word}]", 0xE180 + 4 * word, effect="clears", of=enabled)
            pending = self.add(f"ISPR[{word}]", 0xE200 + 4 * word, effect="sets")
            self.add(f"ICPR[{word}]", 0xE280 + 4 * word, effect="clears", of=pending)
            self._enabled.append(enabled)
            self._pending.append(pending)
        for word in range(12):
            self.add(f"IPR[{word}]", 0xE400 + 4 * word)
        self.add("CPUID", 0xED00, reset=0x410F_C241, effect="refused")
        self._vectors = self.add("VTOR", 0xED08)
        self._reset_chip = reset
        self.add("AIRCR", 0xED0C, write=self._request)
        self._control = self.add("SCR", 0xED10)
        for name, offset in ("SHPR1", 0x18), ("SHPR2", 0x1C), ("SHPR3", 0x20), ("SHCSR", 0x24):
            self.add(name, 0xED00 + offset)
        self.add("CFSR", 0xED28, effect="clears")
        self.add("HFSR", 0xED2C, effect="clears")
        self.add("CPACR", 0xED88, write=lambda value: cpu.set_fpu(value >> 20 & 15 == 15))
        self.add("FPCCR", 0xEF34, reset=0xC000_0000)
        self._debug = self.add("DEMCR", 0xEDFC, write=self._gate_counter)
        self._counter_control = self.add("DWT_CTRL", 0x1000, write=self._gate_counter)
        self.add("DWT_CYCCNT", 0x1004, read=self._count, write=self._set_count)
        machine.pend = self._pend
        self.reset()

    def reset(self) -> None:
        self._floats: tuple[int, ...] | None = None
        self._active: int | None = None
        self._signalled = self._counting = False
        self._set_count(0)

    def waiting(self) -> int | None:
        """Return the lowest enabled interrupt that is pending, unless a handler runs."""
        enabled = self._enabled[0].value | self._enabled[1].value << 32
        if not enabled or self._active is not None:
            return None
        pending = self._pending[0].value | self._pending[1].value << 32
        while enabled:
            irq = (enabled & -enabled).bit_length() - 1
            if pending >> irq & 1 or (irq in self._sources and self._sources[irq].requests()):
                return irq
            enabled &= enabled - 1
        return None

    def is_masked(self) -> bool:
        return bool(self._cpu.read(arm.UC_ARM_REG_PRIMASK))

    def wakes(self, *, from_wfe: bool) -> bool:
        if not from_wfe:
            return self.waiting() is not None
        signalled, self._signalled = self._signalled, False
        return signalled or (self.waiting() is not None and not self.is_masked())

    def fpu_prevents_sleep(self) -> bool:
        """Erratum 87: an exception flag in FPSCR keeps the CPU's clock running."""
        return bool(self._cpu.read(arm.UC_ARM_REG_FPSCR) & _FPU_FLAGS)

    def take(self, irq: int) -> None:
        self._pending[irq // 32].value &= ~(1 << irq % 32)
        self.enter(_FIRST_IRQ + irq)

    def enter(self, exception: int) -> None:
        cpu, engine = self._cpu, self._cpu.engine
        if self._active is not None or cpu.read(arm.UC_ARM_REG_CONTROL) & 2:
            raise FirmwareError("nested exceptions and the process stack are not modelled")
        self._active = exception
        stack, status = cpu.read(arm.UC_ARM_REG_SP), cpu.read(arm.UC_ARM_REG_XPSR)
        frame = stack - _FRAME.size & ~7
        words = (*engine.reg_read_batch(_STACKED), cpu.pc, status | (_PADDED if stack & 4 else 0))
        cpu.memory.view(frame, _FRAME.size)[:] = _FRAME.pack(*words)
        self._floats = engine.reg_read_batch(_FLOATS) if cpu.core.fpu_on else None
        engine.reg_write(arm.UC_ARM_REG_IPSR, exception)
        engine.reg_write(arm.UC_ARM_REG_SP, frame)
        engine.reg_write(arm.UC_ARM_REG_LR, _TO_THREAD_ON_MAIN_STACK)
        cpu.jump(self._vectors.value + 4 * exception)
        cpu.core.cycles += _ENTRY_CYCLES

    def leave(self) -> None:
        cpu, engine = self._cpu, self._cpu.engine
        frame = cpu.read(arm.UC_ARM_REG_SP)
        *values, cpu.pc, status = _FRAME.unpack(cpu.memory.view(frame, _FRAME.size))
        engine.reg_write_batch(list(zip(_STACKED, values, strict=True)))
        if self._floats:
            engine.reg_write_batch(list(zip(_FLOATS, self._floats, strict=True)))
        engine.reg_write(arm.UC_ARM_REG_IPSR, 0)
        engine.reg_write(arm.UC_ARM_REG_XPSR_NZCVQG, status)
        engine.reg_write(arm.UC_ARM_REG_SP, frame + _FRAME.size + (4 if status & _PADDED else 0))
        self._active, self._signalled = None, True
        cpu.core.cycles += _RETURN_CYCLES

    def _request(self, value: int) -> None:
        if value & 0xFFFF_0004 == 0x05FA_0004:
            self._reset_chip()

    def _pend(self, irq: int) -> None:
        pending, bit = self._pending[irq // 32], 1 << irq % 32
        sends_event = self._control.value & 1 << 4
        self._signalled |= bool(sends_event and not pending.value & bit)
        pending.value |= bit
        self._cpu.core.deadline = 0

    def _count(self) -> int:
        elapsed = self._cpu.core.cycles - self._counted_from if self._counting else 0
        return (self._counted + elapsed) & 0xFFFF_FFFF

    def _set_count(self, value: int) -> None:
        self._counted, self._counted_from = value, int(self._cpu.core.cycles)

    def _gate_counter(self, _: int) -> None:
        self._set_count(self._count())
        self._counting = bool(self._debug.value >> 24 & self._counter_control.value & 1)
