"""The start of a layer's backward pass: its biases learn, and int8 layers get int16 errors."""

from dataclasses import dataclass

from brownout.device import Target
from brownout.ir import Buffer, Operand, per_unit, reads, updates, writes
from brownout.ops._elements import channel_sums, descend
from brownout.ops._loops import run_counts
from brownout.ops.base import Call, Counts, Kernel, Params, Work
from brownout.ops.mac.parameters import Parameters


def _survey_counts(params: Params, begin: int, end: int, target: Target) -> Counts:
    kind = "learning" if params["learns"] else "frozen"
    if params["pixels"] == 1:
        return {f"{kind}_row_calls": 1, f"{kind}_row_channels": end - begin}
    counts = {"calls": 1, **run_counts((params["pixels"], end - begin))}
    return {f"{kind}_{name}": trips for name, trips in counts.items()}


SURVEY = Kernel(
    "survey",
    "errors.c",
    """const float *errors, scales; float *peak; int32_t *biases; const bo_control *control;
    uint32_t channels, pixels, learns, seed; float factor""",
    _survey_counts,
    lambda params, begin, end: Work(0, 32 * params["pixels"] * (end - begin)),
)
NARROW = Kernel(
    "narrow",
    "errors.c",
    "const float *errors, scales, peak; int16_t *narrow; uint32_t channels; float limit",
    lambda params, begin, end, target: run_counts((params["channels"], end - begin)),
    lambda params, begin, end: Work(*(n * params["channels"] * (end - begin) for n in (1, 48))),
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
    content = (lambda: own.scale) if learns and not narrow else (lambda: own.symmetric[1])
    scales = own.per_channel("weight_scales", content)
    operands = {
        "errors": reads(error),
        "scales": scales,
        "peak": updates(peak),
        "biases": (updates if learns else reads)(own.biases(), per_unit(4)),
        "control": reads(site.control),
    }
    params = {"channels": channels, "pixels": pixels, "learns": int(learns)}
    constants = {"seed": site.seed, "factor": -1 / own.x_quant.scale}
    calls = [Call(SURVEY, channels, params, operands, constants, role="survey")]
    if not narrow:
        return Errors(calls, error, 4, {}, {})

    limit = min(2**15 - 1, (2**31 - 1) // (128 * terms))
    buffer = site.temporary("narrow", 2 * output.size + 3)
    operands = {
        "errors": reads(error, per_unit(4 * channels)),
        "scales": scales,
        "peak": reads(peak),
        "narrow": writes(buffer, per_unit(2 * channels)),
    }
    params = {"channels": channels}
    calls.append(Call(NARROW, pixels, params, operands, {"limit": limit}, role="narrow"))
    return Errors(calls, buffer, 2, {"peak": reads(peak)}, {"factor": 1 / limit})
