import numpy as np
import pytest

from brownout.graph import assert_layer_matches, assert_network_matches, reference, run_onnxruntime
from brownout.strategies import Recipe, random_inputs
from tests.support.onnx_models import model


@pytest.mark.parametrize(
    ("dtype", "kind", "options", "allowed", "too_much"),
    [
        ("int8", "conv", {"channels": 3}, 0, 1),
        ("int8", "conv_transpose", {"channels": 3}, 0, 1),
        ("int8", "dense", {"outputs": 3}, 0, 1),
        ("int8", "average_pool", {"kernel": (2, 2)}, 1, 2),
        ("float32", "conv", {"channels": 3}, 1e-6, 2e-4),
    ],
)
def test_a_layer_may_be_off_by_its_tolerance_and_no_more(dtype, kind, options, allowed, too_much):
    graph = Recipe((4, 4, 2), dtype).then(kind, **options).graph()
    (layer,), inputs = graph.layers, [random_inputs(graph)[0]]
    output = reference(layer, inputs).astype(np.float64)
    assert_layer_matches(layer, inputs, output + allowed)
    for wrong in (too_much, np.nan):
        output[1, 0, 1] += wrong
        with pytest.raises(AssertionError, match=rf"'{kind}0'.* in 1 of .* At \[1, 0, 1\]"):
            assert_layer_matches(layer, inputs, output)


@pytest.mark.parametrize(("dtype", "allowed"), [("int8", 0.05), ("float32", 1e-4)])
def test_a_network_may_be_off_by_a_share_of_its_largest_output(dtype, allowed):
    graph = Recipe((9,), dtype).then("tanh").then("quantize", dtype="float32").graph()
    expected = run_onnxruntime(graph, random_inputs(graph))
    step = allowed * np.abs(expected).max()
    assert_network_matches(graph, expected + 0.9 * step, expected)
    with pytest.raises(AssertionError, match="differs from onnxruntime"):
        assert_network_matches(graph, expected + 1.1 * step, expected)


@pytest.mark.parametrize("stored", [np.uint8, np.int8])
@pytest.mark.parametrize("op", ["QLinearConv", "QLinearMatMul"])
def test_large_products_of_mixed_signs_do_not_saturate(stored, op):
    shape, weights = ((1, 8, 1), (1, 8, 1)) if op == "QLinearConv" else ((1, 8), (8, 1))
    limits, name = np.iinfo(stored), stored.__name__
    constants = {"s": 1.0, "z": stored(limits.min), "wz": np.int8(0), "t": 127.0 * 8 * 255 / 200}
    body = f"y = {op}(x, s, z, w, s, wz, t, z)"
    source = model(
        body, shape, takes=name, gives=name, w=np.full(weights, 127, np.int8), **constants
    )
    assert run_onnxruntime(source, np.full(shape, limits.max)).item() == limits.min + 200
