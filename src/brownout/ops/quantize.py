"""QuantizeLinear, DequantizeLinear, and a change of scale or sign between 8-bit tensors."""

from brownout.ir import Layer, per_unit, reads, writes
from brownout.ops._elements import flip_of, quant_of, requantise
from brownout.ops._loops import quad_counts, quads, uniform_kernel
from brownout.ops.base import Call, Operator, Site

_FIELDS = "uint32_t count, flip; int32_t zero_point; float scale"
QUANTIZE = uniform_kernel(
    "quantize", "quantize.c", f"const float *x; int8_t *y; {_FIELDS}", quad_counts, macs=4, bits=160
)
DEQUANTIZE = uniform_kernel(
    "dequantize",
    "quantize.c",
    f"const int8_t *x; float *y; {_FIELDS}",
    quad_counts,
    macs=4,
    bits=160,
)


class Quantize(Operator):
    kernels = (QUANTIZE, DEQUANTIZE)

    def forward(self, layer: Layer, site: Site) -> list[Call]:
        (source,), result = layer.inputs, layer.output
        x, y = site.value(source), site.value(result)
        if "float32" not in (source.dtype, result.dtype):
            return [requantise(site, source, result, (x, y))]
        narrowing = source.dtype == "float32"
        levels = result if narrowing else source
        quant = quant_of(levels)
        call = Call(
            QUANTIZE if narrowing else DEQUANTIZE,
            quads(source.size),
            {"count": source.size},
            {
                "x": reads(x, per_unit(4 * source.item_bytes)),
                "y": writes(y, per_unit(4 * result.item_bytes)),
            },
            {"flip": flip_of(levels), "zero_point": quant.zero_point, "scale": quant.scale},
            overwrites=("y", "x") if narrowing else None,
        )
        return [call]

    def backward(self, layer: Layer, site: Site) -> list[Call]:
        site.pass_error(0)
        return []


OPERATOR = Quantize()
