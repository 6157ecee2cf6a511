"""Chooses the kernels of a layer that multiplies by a matrix."""

from collections.abc import Callable, Mapping

from brownout.ir import Layer, Weights
from brownout.ops.base import Call, Operator, Site
from brownout.ops.mac import (
    depthwise,
    depthwise_update,
    errors,
    matrix,
    matrix_update,
    parameters,
    passes,
    vector,
)
from brownout.ops.mac.parameters import Parameters
from brownout.ops.mac.sweep import Geometry, Sweep


class MatrixOperator(Operator):
    """A layer is known to it only by its geometry."""

    kernels = (
        *matrix.KERNELS.values(),
        *matrix_update.KERNELS.values(),
        *depthwise.KERNELS.values(),
        *depthwise_update.KERNELS.values(),
        *vector.KERNELS,
        *errors.KERNELS,
    )

    def __init__(self, geometry: Callable[[Layer], Geometry]) -> None:
        self.geometry = geometry

    def forward(self, layer: Layer, site: Site) -> list[Call]:
        own, geometry = Parameters(layer, site), self.geometry(layer)
        if _is_vector(geometry):
            return vector.forward(own)
        run = passes.forward(own)
        return [_call(own, run, sweep) for sweep in geometry.sweeps()]

    def backward(self, layer: Layer, site: Site) -> list[Call]:
        own, geometry = Parameters(layer, site), self.geometry(layer)
        if _is_vector(geometry):
            return vector.backward(own)
        gradient = site.gradient(0)
        terms = geometry.kernel[0] * geometry.kernel[1] * own.count // geometry.groups
        prepared = errors.prepare(own, terms, narrow=gradient is not None or not own.frozen)
        calls = prepared.calls
        if gradient is not None:
            run = passes.gradient(own, prepared, gradient)
            calls += [_call(own, run, sweep) for sweep in geometry.sweeps(backward=True)]
        if not own.frozen:
            run = passes.update(own, prepared)
            for sweep in geometry.sweeps():
                if not sweep.is_empty:
                    way = depthwise_update if depthwise.suits(sweep) else matrix_update
                    calls.append(way.call(own, run, sweep))
        return calls

    def learned(self, layer: Layer, state: Mapping[str, bytes]) -> Weights | None:
        return parameters.learned(layer, state)


def _call(own: Parameters, run: passes.Pass, sweep: Sweep) -> Call:
    # Going backward, the outputs of one source channel are not evenly spaced in the weights.
    evenly = sweep.outputs == 1 or not run.role
    call = depthwise.call if depthwise.suits(sweep) and evenly else matrix.call
    return call(own, run, sweep)


def _is_vector(geometry: Geometry) -> bool:
    """Whether one window is the whole source, in its own order."""
    source, result, kernel = geometry.source[:2], geometry.result[:2], geometry.kernel
    plain = geometry.groups == 1 and not geometry.transposed and geometry.dilations == (1, 1)
    return plain and result == (1, 1) and kernel == source and geometry.pads[:2] == (0, 0)


def window_geometry(layer: Layer, *, transposed: bool = False) -> Geometry:
    assert layer.weights is not None
    window = (tuple(layer.attrs[name]) for name in ("strides", "dilations", "pads"))
    strides, dilations, pads = window
    shapes = layer.inputs[0].shape, layer.output.shape, layer.weights.values.shape[1:3]
    return Geometry(*shapes, strides, dilations, pads, layer.attrs["groups"], transposed)
