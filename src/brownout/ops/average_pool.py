"""AveragePool, global or not. The attributes are those of `_pool`, and `count_include_pad`."""

from brownout.ir import Layer
from brownout.ops._elements import quant_of
from brownout.ops._pool import Windows, pool_kernel
from brownout.ops.base import Call, Operator, Site

_SOURCE = "average_pool.c"
FORWARD_S8 = pool_kernel(
    "average_pool_s8",
    _SOURCE,
    "const int8_t *x; int8_t *y; int32_t x_zero, y_zero; float ratio",
    lanes=4,
    bits=8,
)
FORWARD_F32 = pool_kernel("average_pool_f32", _SOURCE, "const float *x; float *y", lanes=1, bits=32)
GRADIENT = pool_kernel(
    "average_pool_gradient", _SOURCE, "const float *error; float *gradient", lanes=1, bits=32
)


class AveragePool(Operator):
    kernels = (FORWARD_S8, FORWARD_F32, GRADIENT)

    def forward(self, layer: Layer, site: Site) -> list[Call]:
        if layer.output.dtype == "float32":
            return [Windows(layer, 1).forward(site, FORWARD_F32)]
        x, y = quant_of(layer.inputs[0]), quant_of(layer.output)
        constants = {"x_zero": x.zero_point, "y_zero": y.zero_point, "ratio": x.scale / y.scale}
        return [Windows(layer, 4).forward(site, FORWARD_S8, **constants)]

    def backward(self, layer: Layer, site: Site) -> list[Call]:
        return Windows(layer, 1).backward(site, GRADIENT)


OPERATOR = AveragePool()
