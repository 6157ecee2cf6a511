"""Drawn networks make the trip to ONNX and back."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from brownout.graph import (
    assert_network_matches,
    export_onnx,
    load_graph,
    reference_values,
    run_onnxruntime,
    save_onnx,
)
from brownout.strategies import KINDS, Recipe, examples, layers, networks, random_inputs
from tests.support.effort import EFFORT
from tests.support.onnx_models import imported

VIEWS = ("reshape", "transpose", "quantize")


def assert_round_trip(graph):
    samples, model = random_inputs(graph, 2), export_onnx(graph)
    by_layer = reference_values(graph, samples[0])[graph.output.name]
    whole = run_onnxruntime(model, samples)[0]
    exact = graph.output.quant and graph.layers[-1].kind != "conv_transpose"
    if exact:
        np.testing.assert_array_equal(whole.ravel(), by_layer.ravel())
    plain = onnxruntime.InferenceSession(model.SerializeToString())
    (optimised,) = plain.run(None, {model.graph.input[0].name: samples[:1]})
    assert_network_matches(graph, optimised, whole)
    again = imported(model, samples)
    assert (again.input_shape, again.output_shape) == (graph.input_shape, graph.output_shape)
    return again


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_layer_comes_back_as_it_was(kind, dtype):
    for recipe in examples(layers(kind, dtype, max_elements=300, max_macs=5000), 6 * EFFORT):
        graph = replace(recipe, zero_points=recipe.seed % 2 == 1).graph()
        again, sent = assert_round_trip(graph), graph.layers[-1]
        if sent.weights:
            (back,) = (layer for layer in again.layers if layer.name == sent.name)
            assert (back.kind, back.op, back.attrs) == (sent.kind, sent.op, sent.attrs), recipe
            np.testing.assert_array_equal(back.weights.values, sent.weights.values)
            np.testing.assert_allclose(back.weights.bias, sent.weights.bias, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_network_comes_back_in_its_type_and_with_no_transposes(dtype):
    for recipe in examples(networks(dtype), 12 * EFFORT):
        again = assert_round_trip(recipe.graph())
        assert {x.output.dtype for x in again.layers if x.kind not in VIEWS} == {dtype}, recipe
        assert "transpose" not in [layer.kind for layer in again.layers], recipe


def test_a_saved_network_keeps_its_metadata(tmp_path):
    graph = replace(Recipe((4,), "int8").then("dense", outputs=2).graph(), metadata={"a": "b"})
    save_onnx(graph, tmp_path / "saved.onnx")
    onnx.checker.check_model(tmp_path / "saved.onnx")
    assert load_graph(tmp_path / "saved.onnx").metadata == {"a": "b"}
