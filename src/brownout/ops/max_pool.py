"""MaxPool and GlobalMaxPool. The attributes are those of `_pool`, and the scale stays."""

from brownout.ir import Layer, reads
from brownout.ops import _pairs
from brownout.ops._loops import suffix
from brownout.ops._pool import Windows, pool_kernel
from brownout.ops.base import Call, Operator, Site

_SOURCE = "max_pool.c"
FORWARD = {
    "s8": pool_kernel("max_pool_s8", _SOURCE, "const int8_t *x; int8_t *y", lanes=4, bits=8),
    "f32": pool_kernel("max_pool_f32", _SOURCE, "const float *x; float *y", lanes=1, bits=32),
}
GRADIENT = {
    kind: pool_kernel(
        f"max_pool_gradient_{kind}",
        _SOURCE,
        f"const {item} *x; const float *error; float *gradient",
        lanes=1,
        bits=32,
    )
    for kind, item in (("s8", "int8_t"), ("f32", "float"))
}


def _takes_pairs(layer: Layer) -> bool:
    axis = _pairs.paired_axis(layer.inputs[0], layer.output)
    window, attrs = ((2, 1), (1, 2))[axis or 0], layer.attrs
    return (
        axis is not None
        and layer.output.dtype == "int8"
        and tuple(attrs["kernel"]) == window
        and attrs["strides"][axis] == 2
        and (attrs["strides"][0] == 1 or axis == 0 or layer.output.shape[0] == 1)
        and attrs.get("dilations", (1, 1))[axis] == 1
        and not any(attrs.get("pads", ()))
    )


class MaxPool(Operator):
    kernels = (*FORWARD.values(), *GRADIENT.values())

    def forward(self, layer: Layer, site: Site) -> list[Call]:
        (source,), result = layer.inputs, layer.output
        if _takes_pairs(layer):
            return [_pairs.maximum(result, site.value(source), site.value(result))]
        return [Windows(layer, 4 // source.item_bytes).forward(site, FORWARD[suffix(source)])]

    def backward(self, layer: Layer, site: Site) -> list[Call]:
        (source,), windows = layer.inputs, Windows(layer, 1)
        value = site.value(source)
        if _takes_pairs(layer) and (gradient := site.gradient(0)):
            return [_pairs.maximum_gradient(layer.output, value, site.error(), gradient)]
        x = reads(value, windows.input_span(source.item_bytes))
        return windows.backward(site, GRADIENT[suffix(source)], x=x)


OPERATOR = MaxPool()
