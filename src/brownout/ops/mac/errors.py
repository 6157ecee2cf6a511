"""The start of a layer's backward pass: its biases learn, and int8 layers get int16 errors."""

from dataclasses import dataclass

import numpy as np

from brownout.device import Target
from brownout.ir import Buffer, Operand, per_unit, reads, updates, writes
from brownout.ops._elements import channel_sums, descend
from brownout.ops._loops import cell_run_counts, cell_span, run_counts, uniform_kernel
from brownout.ops.base import Call, Counts, Kernel, Params, Work
from brownout.ops.mac.counting import Tally, ceil_div, chunk_visits, even_chunk
from brownout.ops.mac.parameters import Parameters

_LEAST_RUN = 32
_CHUNK_BYTES, _LEAST_CHUNK = 8192, 32
"""A slice needs a whole chunk of errors in RAM, and each chunk changes every bias."""


def _survey_counts(params: Params, begin: int, end: int, target: Target) -> Counts:
    kind = "learning" if params["learns"] else "frozen"
    if params["pixels"] == 1:
        return {f"{kind}_row_calls": 1, f"{kind}_row_channels": end - begin}
    tally = Tally()
    tally.add(kind, 1, calls=1)
    for times, pixels, low, high in chunk_visits(params, begin, end, params["channels"]):
        tally.add(kind, times, run_counts((pixels, high - low)), chunks=1)
    return dict(tally)


def _survey_work(params: Params, begin: int, end: int) -> Work:
    visits = chunk_visits(params, begin, end, params["channels"])
    return Work(0, 32 * sum(times * pixels * (high - low) for times, pixels, low, high in visits))


SURVEY = Kernel(
    "survey",
    "errors.c",
    """const float *errors, scales, gains; float *peak; int32_t *biases; const bo_control *control;
    uint32_t channels, pixels, chunk, learns, seed""",
    _survey_counts,
    _survey_work,
)
NARROW = uniform_kernel(
    "narrow",
    "errors.c",
    "const float *errors, scales, peak; int16_t *narrow; uint32_t depth; float limit",
    cell_run_counts,
    macs=1,
    bits=48,
)
KERNELS = (SURVEY, NARROW)


@dataclass(frozen=True)
class Errors:
    """The errors that the backward kernels read, and the calls that must come first.

    An int16 error, times `peak` and `factor`, is the real one times its channel's weight scale.
    """

    calls: list[Call]
    buffer: Buffer
    item_bytes: int
    operands: dict[str, Operand]
    factor: dict[str, float]


def prepare(own: Parameters, terms: int, *, narrow: bool) -> Errors:
    """`terms` is the most errors that one input's gradient sums. Not all passes need `narrow`."""
    site, output = own.site, own.layer.output
    error, channels, learns = site.error(), own.count, site.learns != "nothing"
    if own.floats:
        calls = []
        if learns:
            sums = site.temporary("bias_sums", 4 * channels)
            calls = channel_sums(error, output, sums, "bias")
            calls.append(descend(sums, own.biases(), channels, site.control, 1, "bias_update"))
        return Errors(calls, error, 4, {}, {})

    pixels, peak = output.size // channels, site.temporary("peak", 4)
    # Few channels' scales are repeated, so that the loop over them is long enough to pay.
    repeats = min(pixels, 4 * ceil_div(_LEAST_RUN, 4 * channels) if channels < _LEAST_RUN else 1)
    depth = repeats * channels
    tiled = site.constant("weight_scales", 4 * depth, lambda: np.tile(own.symmetric[1], repeats))
    scales = reads(tiled)
    chunk = even_chunk(pixels, max(_CHUNK_BYTES // (4 * channels), _LEAST_CHUNK))

    def surveyed(begin: int, end: int) -> tuple[int, int]:
        (first, low), (last, high) = divmod(begin, channels), divmod(end - 1, channels)
        last_pixel = min((last + 1) * chunk, pixels) - 1
        if first != last:
            low, high = 0, channels - 1
        return 4 * (first * chunk * channels + low), 4 * (last_pixel * channels + high + 1)

    operands = {
        "errors": reads(error, surveyed),
        "scales": scales,
        "gains": own.gains("bias_gains", 1 / own.x_quant.scale, 1) if learns else scales,
        "peak": updates(peak),
        "biases": (updates if learns else reads)(own.biases(), cell_span(channels, 4)),
        "control": reads(site.control),
    }
    params = {"channels": channels, "pixels": pixels, "chunk": chunk, "learns": int(learns)}
    constants = {"seed": site.seed}
    units = ceil_div(pixels, chunk) * channels
    calls = [Call(SURVEY, units, params, operands, constants, role="survey")]
    if not narrow:
        return Errors(calls, error, 4, {}, {})

    limit = min(2**15 - 1, (2**31 - 1) // (128 * terms))
    buffer = site.temporary("narrow", 2 * output.size + 3)
    operands = {
        "errors": reads(error, per_unit(4)),
        "scales": scales,
        "peak": reads(peak),
        "narrow": writes(buffer, per_unit(2)),
    }
    params = {"depth": depth}
    calls.append(Call(NARROW, output.size, params, operands, {"limit": limit}, role="narrow"))
    return Errors(calls, buffer, 2, {"peak": reads(peak)}, {"factor": 1 / limit})
