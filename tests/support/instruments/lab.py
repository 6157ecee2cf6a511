"""Puts emulated desks where the drivers look for instruments."""

import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pyjoulescope_driver
import pylink
from serial.tools import list_ports, list_ports_common

from brownout.bench.hardware import clock
from tests.support.instruments.desk import Desk
from tests.support.instruments.jlink import JLink
from tests.support.instruments.joulescope import Driver, Js220

_STEP_S = 0.01


class Lab:
    """Time is emulated and passes only while the drivers wait, so a busy host changes nothing."""

    def __init__(self, monkeypatch, benches=1):
        self.desks = [Desk(number) for number in range(benches)]
        self.meters = [Js220(desk, number) for number, desk in enumerate(self.desks)]
        self.desk, self.meter = self.desks[0], self.meters[0]
        self.library = True
        self.on_step = lambda: None
        self._wired = list(zip(self.desks, self.meters, strict=True))
        self._time_s = 0.0
        self._patch = monkeypatch.setattr
        self._patch(JLink, "lab", self)
        self._patch(Driver, "lab", self)
        self._patch(pylink, "JLink", JLink)
        self._patch(pylink, "Library", lambda: SimpleNamespace(dll=lambda: self.library or None))
        self._patch(pyjoulescope_driver, "Driver", Driver)
        self._patch(list_ports, "comports", self._comports)
        self._patch(clock, "now", lambda: self._time_s)
        self._patch(clock, "sleep", self.sleep)

    def sleep(self, duration_s):
        end_s = self._time_s + duration_s
        while self._time_s < end_s:
            self._time_s = min(self._time_s + _STEP_S, end_s)
            for desk, meter in self._wired:
                desk.run_until(self._time_s)
                for stream, block in meter.tick(self._time_s):
                    if meter.owner and meter.plugged:
                        meter.owner._deliver(f"{meter.path}/{stream}/!data", block)
            self.on_step()

    @contextmanager
    def in_real_time(self):
        """Give the drivers the host's clock, and run the desks on a thread of their own."""
        stop, lock = threading.Event(), threading.Lock()
        behind_s = time.monotonic() - self._time_s

        def run():
            while not stop.wait(0.002):
                with lock:
                    self.sleep(time.monotonic() - behind_s - self._time_s)

        def locked(method):
            def call(*arguments, **options):
                with lock:
                    return method(*arguments, **options)

            return call

        for owner, name in ((Driver, "publish"), (JLink, "reset"), (JLink, "flash")):
            self._patch(owner, name, locked(getattr(owner, name)))
        self._patch(clock, "now", time.monotonic)
        self._patch(clock, "sleep", time.sleep)
        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def close(self):
        for desk, _ in self._wired:
            desk.unplug_serial()

    def _comports(self):
        ports = []
        for desk in self.desks:
            for terminal in desk.terminals:
                port = list_ports_common.ListPortInfo(terminal.device, skip_link_detection=True)
                port.vid, port.serial_number = 0x1366, f"{desk.serial:012d}"
                ports.append(port)
        return ports
