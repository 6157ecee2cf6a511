"""A strategy for ONNX graphs that reshape, transpose and broadcast freely."""

import math
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from tests.support.onnx_models import model


class Script:
    """Writes nodes that each read the newest value, and follows its shape."""

    def __init__(self, random, shape, rounds):
        self.random, self.rounds = random, rounds
        self.lines, self.constants, self.values = [], {}, [("x", shape)]

    @property
    def shape(self):
        return self.values[-1][1]

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def axis(self):
        return int(self.random.integers(len(self.shape)))

    def resized(self, axis, length):
        return (*self.shape[:axis], length, *self.shape[axis + 1 :])

    def node(self, head, *others, shape=None):
        name, names = f"v{len(self.lines)}", [self.values[-1][0]]
        for index, other in enumerate(others):
            names.append(other if isinstance(other, str) else f"{name}_{index}")
            if not isinstance(other, str):
                self.constants[names[-1]] = other
        self.lines.append(f"{name} = {head}({', '.join(names)})")
        self.values.append((name, self.shape if shape is None else tuple(shape)))

    def weights(self, shape):
        if not self.rounds:
            return tuple(shape)
        name = f"w{len(self.lines)}"
        self.constants[f"{name}q"] = self.random.integers(-99, 99, shape, np.int8)
        self.lines.append(f"{name} = DequantizeLinear({name}q, step)")
        self.constants["step"] = 0.00413
        return name

    def round(self):
        # A mean of values that keeps their scale would often lie halfway between two levels.
        means = sum("Mean" in line or "Average" in line for line in self.lines)
        quant = (
            self.pick([0.0311, 0.0437]) * 1.013**means,
            self.pick([np.int8(-3), np.uint8(125), np.int8(-128)]),
        )
        self.node("QuantizeLinear", *quant)
        self.node("DequantizeLinear", *quant)
        del self.values[-2]

    def transpose(self):
        perm = self.random.permutation(len(self.shape)).tolist()
        self.node(f"Transpose<perm={perm}>", shape=[self.shape[axis] for axis in perm])

    def reshape(self):
        left, shape = math.prod(self.shape), []
        for _ in range(self.random.integers(4)):
            shape.append(self.pick([n for n in range(1, 7) if left % n == 0]))
            left //= shape[-1]
        self.node("Reshape", [*shape, -1], shape=(*shape, left))

    def arithmetic(self):
        shape = tuple(self.pick([1, n]) for n in self.shape[self.axis() :])
        self.node(self.pick(["Add", "Mul", "Sub"]), self.random.uniform(0.5, 1.5, shape))

    def activation(self):
        self.node(self.pick(["Relu", "Tanh", "LeakyRelu", f"Softmax<axis={self.axis()}>"]))

    def merge(self):
        def fits(shape):
            return len(shape) <= len(self.shape) and all(
                n in (1, m) for n, m in zip(shape[::-1], self.shape[::-1], strict=False)
            )

        self.node(self.pick(["Add", "Sub"]), self.pick([n for n, s in self.values if fits(s)]))

    def centre(self):
        name, shape = self.values[-1]
        self.reduce(keep=1)
        self.node("Add", name, shape=shape)

    def concat(self):
        axis = self.axis()
        other = self.pick([name for name, shape in self.values if shape == self.shape])
        self.node(f"Concat<axis={axis}>", other, shape=self.resized(axis, 2 * self.shape[axis]))

    def reduce(self, keep=None):
        axes = sorted({self.axis(), self.axis()})
        keep = keep or self.pick([1, int(len(axes) == len(self.shape))])
        shape = [1 if a in axes else n for a, n in enumerate(self.shape) if keep or a not in axes]
        self.node(f"Reduce{self.pick(['Mean', 'Max'])}<keepdims={keep}>", axes, shape=shape)

    def pad(self):
        axis, mode = self.axis(), self.pick(["constant", "edge"])
        shape = self.resized(axis, self.shape[axis] + 3)
        self.node(f'Pad<mode="{mode}">', [1, 2], self.pick([0.0, 0.5]), [axis], shape=shape)

    def crop(self):
        axis = self.axis()
        start = self.shape[axis] // 3
        self.node(
            "Slice", [start], [99999], [axis], shape=self.resized(axis, self.shape[axis] - start)
        )

    def tile(self):
        times = [self.pick([1, 1, 2]) for _ in self.shape]
        self.node("Tile", times, shape=np.multiply(times, self.shape).tolist())

    def matmul(self):
        self.node("MatMul", self.weights((self.shape[-1], 4)), shape=(*self.shape[:-1], 4))

    def window(self):
        if not (len(self.shape) == 3 or (len(self.shape) == 4 and self.shape[0] == 1)):
            return self.reshape()
        kernel = [2] * (len(self.shape) - 2)
        if op := self.pick(["MaxPool", "AveragePool", "", ""]):
            return self.node(f'{op}<kernel_shape={kernel}, auto_pad="SAME_UPPER">')
        weights = self.weights((3, self.shape[1], *kernel))
        return self.node('Conv<auto_pad="SAME_LOWER">', weights, shape=self.resized(1, 3))


MOVES = (
    *("transpose", "reshape", "window") * 3,
    *("arithmetic", "activation", "merge", "centre", "concat"),
    *("reduce", "pad", "crop", "tile", "matmul"),
)


class Drawn(NamedTuple):
    shape: tuple
    moves: tuple
    seed: int
    rounds: bool

    def model(self):
        random = np.random.default_rng([self.seed, *map(MOVES.index, self.moves)])
        script = Script(random, self.shape, self.rounds)
        for move in self.moves:
            if self.rounds and script.pick([True, True, False]):
                script.round()
            getattr(script, move)()
        body = " ".join([*script.lines, f"y = Identity({script.values[-1][0]})"])
        return model(body, self.shape, **script.constants)


def scripts(rounds):
    """With `rounds`, most values pass through QuantizeLinear and DequantizeLinear."""
    shapes = st.sampled_from([(1, 2, 4, 6), (1, 3, 8), (1, 12), (1, 1, 3, 4)])
    moves = st.lists(st.sampled_from(MOVES), min_size=2, max_size=8).map(tuple)
    return st.builds(Drawn, shapes, moves, st.integers(0, 99), st.just(rounds))
