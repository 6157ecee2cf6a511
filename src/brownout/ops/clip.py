"""A Relu or Clip that no other layer could take in. Its bounds are the layer's clamp."""

from brownout.ir import Layer, per_unit, reads, writes
from brownout.ops._elements import requantise
from brownout.ops._loops import quad_counts, quads, uniform_kernel
from brownout.ops.base import Call, Operator, Site

CLIP = uniform_kernel(
    "clip_f32",
    "clip.c",
    "const float *x; float *y; uint32_t count; float low, high",
    quad_counts,
    macs=0,
    bits=256,
)


class Clip(Operator):
    kernels = (CLIP,)

    def forward(self, layer: Layer, site: Site) -> list[Call]:
        (source,), result = layer.inputs, layer.output
        x, y = site.value(source), site.value(result)
        if source.dtype != "float32":
            return [requantise(site, source, result, (x, y), layer.clamp)]
        operands = {"x": reads(x, per_unit(16)), "y": writes(y, per_unit(16))}
        params, bounds = {"count": source.size}, {"low": layer.clamp[0], "high": layer.clamp[1]}
        return [Call(CLIP, quads(source.size), params, operands, bounds, overwrites=("y", "x"))]

    def backward(self, layer: Layer, site: Site) -> list[Call]:
        site.pass_error(0)
        return []


OPERATOR = Clip()
