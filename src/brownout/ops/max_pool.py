"""MaxPool and GlobalMaxPool. The attributes are those of `_pool`, and the scale stays."""

from brownout.ir import Layer, reads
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


class MaxPool(Operator):
    kernels = (*FORWARD.values(), *GRADIENT.values())

    def forward(self, layer: Layer, site: Site) -> list[Call]:
        (source,) = layer.inputs
        return [Windows(layer, 4 // source.item_bytes).forward(site, FORWARD[suffix(source)])]

    def backward(self, layer: Layer, site: Site) -> list[Call]:
        (source,), windows = layer.inputs, Windows(layer, 1)
        x = reads(site.value(source), windows.input_span(source.item_bytes))
        return windows.backward(site, GRADIENT[suffix(source)], x=x)


OPERATOR = MaxPool()
