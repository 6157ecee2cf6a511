"""What training costs beside inference, in emulated core cycles."""

import argparse

from benchmarks.cmsis_nn import add_layer, baseline
from brownout import Training, open_bench
from brownout.ir import Graph
from brownout.strategies.builder import Builder


def conv1d() -> tuple[Graph, int]:
    """The baseline's autoencoder, with pooling and upsampling between its layers; and its MACs."""
    rows = baseline().query("network == 'conv1d'")
    builder = Builder((1, 256, 2), "int8", 0, False)
    x = builder.input
    for row in rows.itertuples():
        wanted = row.in_w * row.in_c
        if x.size == 2 * wanted:
            x = builder.max_pool(x, (1, 2), strides=(1, 2))
        elif 2 * x.size == wanted:
            if len(x.shape) == 1:
                x = builder.reshape(x, (1, row.in_w // 2, row.in_c))
            x = builder.resize(x, (1, row.in_w))
        if row.kind == "dense":
            x = builder.reshape(x, (x.size,))
        x = add_layer(builder, x, row)
    return builder.graph(), int(rows.macs.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", action="store_true", help="list every step too")
    options, bench = parser.parse_args(), open_bench("virtual")
    graph, macs = conv1d()
    run = bench.measure(graph, train=Training())
    for step in run.steps if options.steps else ():
        print(f"{step.name:30} {step.core_cycles:10,}")
    print(f"conv1d: {sum(s.core_cycles for s in run.steps) / macs:.2f} per forward MAC")


if __name__ == "__main__":
    main()
