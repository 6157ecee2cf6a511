"""A scale and a shift for each channel: BatchNormalization with its statistics folded in.

The device holds both as float32 in steps of the tensors, so that int8 needs no further scaling.
"""

from collections.abc import Mapping

import numpy as np

from brownout.device import Target
from brownout.ir import NO_CLAMP, Array, Buffer, Layer, Operand, Weights, per_unit, reads, writes
from brownout.ops._elements import channel_sums, descend, quant_of
from brownout.ops._loops import cell_run_counts, cell_span, suffix, uniform_kernel
from brownout.ops.base import Call, Counts, Operator, Params, Site


def _counts(params: Params, begin: int, end: int, target: Target) -> Counts:
    """Parameters that do not learn stay in flash, whose reads stall."""
    stalls = (end - begin) * params["in_flash"]
    return cell_run_counts(params, begin, end, target) | {"flash_reads": stalls}


def _narrow_counts(params: Params, begin: int, end: int, target: Target) -> Counts:
    return {"units": end - begin, "flash_reads": params["in_flash"]}


_ROWS = "const float *gains, shifts; uint32_t depth"
FORWARD = {
    kind: uniform_kernel(
        f"batch_norm_{kind}", "batch_norm.c", f"{_ROWS}; {fields}", _counts, macs=1, bits=bits
    )
    for kind, fields, bits in (
        ("s8", "const int8_t *x; int8_t *y; int32_t x_zero, y_zero, low, high", 16),
        ("f32", "const float *x; float *y; float low, high", 64),
        ("clamp_f32", "const float *x; float *y; float low, high", 64),
    )
}
NARROW = {
    lanes: uniform_kernel(
        f"batch_norm_by_{lanes}",
        "batch_norm.c",
        f"{_ROWS}; const float *x; float *y",
        _narrow_counts,
        macs=lanes,
        bits=64 * lanes,
    )
    for lanes in (4, 3)
}
GRADIENT = uniform_kernel(
    "batch_norm_gradient",
    "batch_norm.c",
    "const float *error, gains; float *gradient; uint32_t depth; float factor",
    _counts,
    macs=1,
    bits=64,
)


def _units(layer: Layer) -> dict[str, float]:
    """What a stored 1 is worth in real units, for each parameter."""
    x_scale, y_scale = quant_of(layer.inputs[0]).scale, quant_of(layer.output).scale
    return {"gains": y_scale / x_scale, "shifts": y_scale}


def _parameter(layer: Layer, site: Site, role: str) -> Buffer:
    def content() -> Array:
        assert layer.weights is not None
        real = layer.weights.values if role == "gains" else layer.weights.bias
        return np.asarray(real / _units(layer)[role], np.float32)

    learns = site.learns == "all" or (site.learns, role) == ("biases", "shifts")
    return (site.state if learns else site.constant)(role, 4 * layer.output.shape[-1], content)


def _params(depth: int, operands: Mapping[str, Operand]) -> Params:
    in_flash = sum(operand.buffer.space == "flash" for operand in operands.values())
    return {"depth": depth, "in_flash": in_flash}


class BatchNorm(Operator):
    kernels = (*FORWARD.values(), *NARROW.values(), GRADIENT)

    def forward(self, layer: Layer, site: Site) -> list[Call]:
        (source,), result = layer.inputs, layer.output
        depth, kind = source.shape[-1], suffix(source)
        if kind == "f32" and layer.clamp != NO_CLAMP:
            kind = "clamp_f32"
        lanes = next((n for n in NARROW if kind == "f32" and n % depth == source.size % n == 0), 1)
        span, channels = per_unit(lanes * source.item_bytes), cell_span(depth, 4)
        operands = {"x": reads(site.value(source), span), "y": writes(site.value(result), span)}
        for role in ("gains", "shifts"):
            operands[role] = reads(_parameter(layer, site, role), channels if lanes == 1 else None)
        params, in_place = _params(depth, operands), ("y", "x")
        if lanes > 1:
            return [
                Call(NARROW[lanes], source.size // lanes, params, operands, overwrites=in_place)
            ]
        constants = dict(zip(("low", "high"), layer.clamp, strict=True))
        if source.dtype != "float32":
            constants["low"], constants["high"] = quant_of(result).levels(layer.clamp)
            constants["x_zero"] = quant_of(source).zero_point
            constants["y_zero"] = quant_of(result).zero_point
        return [Call(FORWARD[kind], source.size, params, operands, constants, overwrites=in_place)]

    def backward(self, layer: Layer, site: Site) -> list[Call]:
        (source,), error, units = layer.inputs, site.error(), _units(layer)
        depth = source.shape[-1]
        sums: list[Call] = []
        steps: list[Call] = []
        for role in {"nothing": (), "biases": ("shifts",), "all": ("gains", "shifts")}[site.learns]:
            total = site.temporary(f"{role}_sums", 4 * depth)
            levels = site.value(source) if role == "gains" else None
            factor = (quant_of(source).scale if levels else 1) / units[role]
            values = _parameter(layer, site, role)
            sums += channel_sums(error, source, total, role, levels)
            steps.append(descend(total, values, depth, site.control, factor, f"{role}_update"))
        if (gradient := site.gradient(0)) is None:
            return sums + steps
        operands = {
            "error": reads(error, per_unit(4)),
            "gains": reads(_parameter(layer, site, "gains"), cell_span(depth, 4)),
            "gradient": writes(gradient, per_unit(4)),
        }
        params, constants = _params(depth, operands), {"factor": units["gains"]}
        # The sums come first, so that the gradient can take the error's place.
        overwrites = ("gradient", "error")
        passing = Call(GRADIENT, source.size, params, operands, constants, overwrites=overwrites)
        return [*sums, passing, *steps]

    def learned(self, layer: Layer, state: Mapping[str, bytes]) -> Weights | None:
        assert layer.weights is not None
        real = {"gains": layer.weights.values, "shifts": layer.weights.bias}
        for role, data in state.items():
            stored = np.frombuffer(data, np.float32, layer.output.shape[-1])
            real[role] = stored.astype(np.float64) * _units(layer)[role]
        return Weights(real["gains"].astype(np.float32), real["shifts"])


OPERATOR = BatchNorm()
