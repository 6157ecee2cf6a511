"""Our int8 kernels against CMSIS-NN, in emulated core cycles, on the baseline's five networks.

Each layer is built as the baseline built it: alone, with SAME padding and dense random weights.
"""

import argparse
import os
from pathlib import Path
from statistics import geometric_mean

import pandas as pd

from brownout import open_bench
from brownout.ir import Graph
from brownout.strategies.builder import RELU, Builder


def baseline() -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["BROWNOUT_TEST_DATA"]) / "cmsis_nn_cycles.csv")


def add_layer(builder: Builder, x, row):
    """Append the layer that a row of the baseline describes."""
    kernel = row.kernel_h, row.kernel_w
    if row.kind == "dense":
        return builder.dense(x, row.out_c, clamp=RELU)
    if row.kind == "add":
        return builder.add(x, builder.batch_norm(x), clamp=RELU)
    if row.kind == "avgpool":
        return builder.average_pool(x, kernel)
    return builder.conv(
        x,
        row.out_c,
        kernel,
        strides=(row.stride, row.stride),
        pads="same",
        groups=row.in_c if row.kind == "depthwise" else 1,
        clamp=RELU,
    )


def layer_graph(row) -> Graph:
    shape = (row.in_c,) if row.kind == "dense" else (row.in_h, row.in_w, row.in_c)
    builder = Builder(shape, "int8", row.Index, False)
    add_layer(builder, builder.input, row)
    return builder.graph()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", action="store_true", help="list every layer too")
    options, table = parser.parse_args(), baseline().rename(columns={"cycles": "cmsis_nn"})
    runs = open_bench("virtual").measure_many(map(layer_graph, table.itertuples()))
    for run in runs:
        run.assert_matches_onnxruntime()
    table["core_cycles"] = [run.steps[-1].core_cycles for run in runs]
    table["cycles"] = [run.steps[-1].cycles for run in runs]
    totals = table.groupby("network")[["macs", "cmsis_nn", "core_cycles", "cycles"]].sum()
    for shown in (table.drop(columns=["instructions", "taken_branches"]), totals):
        shown["per_mac"] = shown.core_cycles / shown.macs
        shown["ratio"] = shown.cmsis_nn / shown.core_cycles
        if options.layers or shown is totals:
            print(shown.round(2).to_string())
    print(f"geometric mean {geometric_mean(totals.ratio):.2f}x (emulated core cycles)")


if __name__ == "__main__":
    main()
