"""A sweep in which each result has one source channel: firmware/kernels/depthwise.h."""

from functools import partial

import numpy as np

from brownout.device import Target
from brownout.ir import reads, scratch
from brownout.ops._loops import quads, run_counts
from brownout.ops.base import Call, Counts, Kernel, Params, Work
from brownout.ops.mac.counting import Tally, ceil_div
from brownout.ops.mac.parameters import Parameters
from brownout.ops.mac.passes import ITEM_BYTES, PASS_FIELDS, Kind, Pass
from brownout.ops.mac.sweep import WINDOW_FIELDS, Sweep, inner_pixels, row_ends, window_work

STRIP_FIELDS = "uint32_t channels, quad_channels, outputs, w_channel"

_STRIP_HEADER_BYTES = 40
_BLOCK_BYTES = 4096


def _counts(kind: Kind, params: Params, begin: int, end: int, target: Target) -> Counts:
    taps, rows, pixels = params["taps"], params["taps_y"], end - begin
    blocks = ceil_div(params["channels"], params["block"])
    nine = taps == 9 and kind != "f32"
    loop = ("nine" if nine else "any") + ("_clamped" if params["clamped"] else "")
    border = pixels - inner_pixels(params, begin, end)
    tally = Tally()
    tally.add("", 1, pad_words=params["pad_words"], rows=rows, taps=taps)
    tally.add("", blocks, row_ends=row_ends(params, begin, end))
    tally.add("border", blocks * border, pixels=1, rows=rows, taps=taps)
    tally.add(loop, blocks, blocks=1, pixels=pixels)
    wide, single = quads(params["quad_channels"]), params["channels"] - params["quad_channels"]
    wide_blocks = ceil_div(params["quad_channels"], params["block"])
    single_blocks = blocks - params["quad_channels"] // params["block"] if single else 0
    for width, strips, loops in (("wide", wide, wide_blocks), ("single", single, single_blocks)):
        tally.add(width, strips, strips=1, rows=rows)
        tally.add(f"{width}_{'flash' if params['frozen'] else 'ram'}", strips, weights=taps)
        tally.add(f"{loop}_{width}", pixels, loops=loops)
        runs = {"runs": 1.0} if nine else run_counts((taps, 1), width=3)
        tally.add(f"{loop}_{width}", strips * pixels, runs)
    return dict(tally)


def _work(kind: Kind, params: Params, begin: int, end: int) -> Work:
    share = (end - begin) / params["pixels"]
    return window_work(params, share, 1, params["channels"], ITEM_BYTES[kind][1])


KERNELS = {
    kind: Kernel(
        f"depthwise_{kind}",
        f"depthwise_{kind}.c",
        f"""{WINDOW_FIELDS}; {STRIP_FIELDS}; {fields};
        uint32_t taps, block, centring{"" if kind == "f32" else "; const int8_t *zeros"}""",
        partial(_counts, kind),
        partial(_work, kind),
    )
    for kind, fields in PASS_FIELDS.items()
}


def suits(sweep: Sweep) -> bool:
    """With four outputs or more to a source channel, matrix products are faster."""
    return sweep.depth == 1 and sweep.outputs < 4


def strip_params(sweep: Sweep, source_bytes: int, *, overlap: bool) -> dict[str, int]:
    """With `overlap`, three channels left over go as a strip of four that repeats one."""
    channels, left = sweep.channels, sweep.channels % 4
    in_fours = channels if overlap and left == 3 and channels > 4 else channels - left
    return {
        "channels": channels,
        "quad_channels": in_fours if sweep.outputs == 1 else 0,
        "outputs": sweep.outputs,
        "pad_words": quads(sweep.groups * source_bytes),
    }


def call(own: Parameters, run: Pass, sweep: Sweep) -> Call:
    source_bytes, result_bytes = ITEM_BYTES[run.kind]
    params = {
        **sweep.params(source_bytes, result_bytes),
        **strip_params(sweep, source_bytes, overlap=True),
        **run.params,
        "taps": sweep.taps,
    }
    single_bytes = _STRIP_HEADER_BYTES + 4 * sweep.taps
    wide_bytes = _STRIP_HEADER_BYTES + (16 if own.floats else 8) * sweep.taps
    quad_bytes = wide_bytes if params["quad_channels"] else 4 * single_bytes
    blocks = ceil_div(quads(sweep.channels), max(_BLOCK_BYTES // quad_bytes, 1))
    per_block = ceil_div(quads(sweep.channels), blocks)
    params["block"] = 4 * per_block
    strips = per_block * quad_bytes + (sweep.channels - params["quad_channels"]) % 4 * single_bytes

    size, values = own.item_bytes, own.values
    if run.kind == "s8_gradient" and own.frozen:
        count = own.weights.values.size
        values = partial(own.site.constant, "symmetric", count, lambda: own.symmetric[0])
    operands = {
        **run.operands,
        "x": sweep.source(run.source, source_bytes, sweep.each(1)),
        "y": sweep.result(run.result, result_bytes, sweep.each(1), write=True),
        "weights": reads(values()),
        "scratch": scratch(4 * params["pad_words"] + 8 * sweep.taps + strips),
    }
    if run.kind == "s8":
        operands["zeros"] = own.per_channel("zeros", lambda: own.zero_point, 1)
    elif run.kind == "s8_gradient":
        none = partial(np.zeros, sweep.channels, np.int8)
        operands["zeros"] = reads(own.site.constant("no_zeros", sweep.channels, none))
    constants = {
        **run.constants,
        **sweep.weight_fields(size),
        "w_channel": sweep.weights.group // sweep.outputs * size,
        "centring": (-int(run.constants["x_zero"]) & 0xFFFF) * 0x10001,
    }
    constants["w_first"] += size == 2  # The high byte.
    return Call(KERNELS[run.kind], sweep.pixels, params, operands, constants, run.named(sweep.name))
