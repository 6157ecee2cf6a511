"""A network as a few plain values, which can be compared, hashed and printed."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from brownout.ir import DType, Graph
from brownout.strategies.builder import Builder


class Line(NamedTuple):
    """A call of the Builder method `kind`. Tensor 0 is the input; each line makes the next one."""

    kind: str
    inputs: tuple[int, ...]
    options: tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Recipe:
    """What the strategies draw. It is cheap, since weights are only made by `graph`."""

    shape: tuple[int, ...]
    dtype: DType
    lines: tuple[Line, ...] = ()
    seed: int = 0
    zero_points: bool = False

    @property
    def last(self) -> int:
        """The number of the newest tensor."""
        return len(self.lines)

    def then(self, kind: str, *inputs: int, **options: Any) -> Self:
        """Return the recipe with one more layer, which by default reads the newest tensor."""
        line = Line(kind, inputs or (self.last,), tuple(options.items()))
        return replace(self, lines=(*self.lines, line))

    def behind(self, kind: str, **options: Any) -> Self:
        """Return the recipe with a layer in front, which must keep the input's shape and type.

        With `batch_norm` there, training needs the input gradients of all the other layers.
        """
        moved = (line._replace(inputs=tuple(i + 1 for i in line.inputs)) for line in self.lines)
        return replace(self, lines=(Line(kind, (0,), tuple(options.items())), *moved))

    def graph(self) -> Graph:
        builder = Builder(self.shape, self.dtype, self.seed, self.zero_points)
        tensors = [builder.input]
        for kind, inputs, options in self.lines:
            tensors.append(getattr(builder, kind)(*(tensors[i] for i in inputs), **dict(options)))
        return builder.graph(name=self.lines[-1].kind)
