"""Concat. `axis` counts the axes of `Tensor.shape`. Each input is one step of strided copying."""

import math
from dataclasses import dataclass

from brownout.device import Target
from brownout.ir import Buffer, Layer, Operand, Span
from brownout.ops._elements import requantise
from brownout.ops._loops import cells_touched, quads
from brownout.ops.base import Call, Counts, Kernel, Operator, Params, Site, Work


def _counts(params: Params, begin: int, end: int, target: Target) -> Counts:
    return {"rows": cells_touched(begin, end, params["depth"]), "units": end - begin}


def _kernel(name: str, size: int) -> Kernel:
    fields = "const uint8_t *x; uint8_t *y; uint32_t depth, row_bytes, x_stride, y_stride"
    return Kernel(
        name,
        "concat.c",
        fields,
        _counts,
        lambda params, begin, end: Work(0, 16 * size * (end - begin)),
    )


COPY_BYTES = _kernel("copy_bytes", 1)
COPY_WORDS = _kernel("copy_words", 4)


@dataclass(frozen=True)
class _Part:
    """Where one input lies in the output: `rows` pieces of `size` bytes, `stride` apart."""

    rows: int
    size: int
    stride: int
    offset: int

    def copy(self, own: Buffer, joined: Buffer, role: str, *, joining: bool) -> Call:
        # The last word of a row overlaps the one before, so that no byte outside it is touched.
        kernel, unit = (COPY_WORDS, 4) if self.size >= 4 else (COPY_BYTES, 1)
        depth = quads(self.size) if unit == 4 else self.size

        def span(stride: int) -> Span:
            def place(index: int) -> int:
                return index // depth * stride + min(index % depth * unit, self.size - unit)

            return lambda begin, end: (place(begin), place(end - 1) + unit)

        gaps = self.rows > 1
        inside = Operand(joined, gaps or not joining, joining, span(self.stride), self.offset)
        alone = Operand(own, joining, not joining, span(self.size))
        sides = [(alone, self.size), (inside, self.stride)]
        (x, x_stride), (y, y_stride) = sides if joining else reversed(sides)
        constants = {"row_bytes": self.size, "x_stride": x_stride, "y_stride": y_stride}
        return Call(kernel, self.rows * depth, {"depth": depth}, {"x": x, "y": y}, constants, role)


def _parts(layer: Layer, item_bytes: int) -> list[_Part]:
    rows = math.prod(layer.output.shape[: layer.attrs["axis"]])
    sizes = [tensor.size // rows * item_bytes for tensor in layer.inputs]
    return [_Part(rows, size, sum(sizes), sum(sizes[:index])) for index, size in enumerate(sizes)]


class Concat(Operator):
    kernels = (COPY_BYTES, COPY_WORDS)

    def forward(self, layer: Layer, site: Site) -> list[Call]:
        result, calls = layer.output, []
        for index, part in enumerate(_parts(layer, result.item_bytes)):
            source = layer.inputs[index]
            x = site.value(source)
            if source.quant != result.quant:
                role = f"requantise{index}"
                original, x = x, site.temporary(role, x.size_bytes)
                calls.append(requantise(site, source, result, (original, x), role=role))
            calls.append(part.copy(x, site.value(result), f"input{index}", joining=True))
        return calls

    def backward(self, layer: Layer, site: Site) -> list[Call]:
        return [
            part.copy(gradient, site.error(), f"backward{index}", joining=False)
            for index, part in enumerate(_parts(layer, 4))
            if (gradient := site.gradient(index)) is not None
        ]


OPERATOR = Concat()
