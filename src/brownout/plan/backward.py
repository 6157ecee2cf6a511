"""The steps of the backward pass: the loss, then each layer from the last to the first."""

from collections.abc import Iterable, Iterator, Sequence

from brownout.ir import NO_CLAMP, Buffer, Graph, Layer, Step, Tensor
from brownout.ops import operators
from brownout.ops import training as kernels
from brownout.ops.base import Call
from brownout.plan.anatomy import final_layer, reconstruction
from brownout.plan.site import Buffers, LayerSite, error_buffer
from brownout.plan.training import Training

_LOSS_NAMES = {"mse": "MeanSquaredError", "cross_entropy": "SoftmaxCrossEntropyLoss"}


def judged_tensor(graph: Graph, training: Training) -> Tensor:
    """Return what the loss looks at. Cross-entropy takes the logits before a final Softmax."""
    if training.target == "input":
        return reconstruction(graph)[1]
    softmax = final_layer(graph, graph.output, "softmax", through=("quantize", "reshape"))
    return softmax.inputs[0] if softmax and training.loss == "cross_entropy" else graph.output


def differentiated_tensors(graph: Graph, learners: Iterable[str], judged: Tensor) -> set[str]:
    """Return the names of the tensors on a path from a layer that learns to the loss."""
    learning, downstream, upstream = set(learners), set[str](), {judged.name}
    for layer in graph.layers:
        if layer.name in learning or any(tensor.name in downstream for tensor in layer.inputs):
            downstream.add(layer.output.name)
    for layer in reversed(graph.layers):
        if layer.output.name in upstream:
            upstream.update(tensor.name for tensor in layer.inputs)
    return downstream & upstream


def loss_step(graph: Graph, training: Training, buffers: Buffers, given: Buffer | None) -> Step:
    judged = judged_tensor(graph, training)
    target: Tensor | None = None
    if given:
        target = Tensor(given.name, judged.shape, "float32")
    elif training.target == "input":
        target = reconstruction(graph)[0]
        given = buffers.values[target.name]
    error = buffers.errors[judged.name] = error_buffer(judged)
    value = buffers.values[judged.name]
    call = kernels.loss(training.loss, judged, value, target, given, error, buffers.control)
    return call.step("loss", _LOSS_NAMES[training.loss], backward=True)


def backward_steps(sites: Sequence[LayerSite], logistic: Layer | None = None) -> Iterator[Step]:
    """`logistic` is a Sigmoid whose slope cancels, as it does under binary cross-entropy."""
    for site in reversed(sites):
        if site.differentiated:
            for call in _calls(site, passes=site.layer is logistic):
                yield call.step(site.layer.name, site.layer.op, backward=True)


def _calls(site: LayerSite, *, passes: bool) -> Iterator[Call]:
    layer, operator = site.layer, operators()[site.layer.kind]
    if layer.clamp != NO_CLAMP:
        yield kernels.mask(layer.output, layer.clamp, site.value(layer.output), site.error())
    if passes or operator.is_view(layer):
        site.pass_error(0)
    else:
        yield from operator.backward(layer, site)
    yield from _hand_on(site)


def _hand_on(site: LayerSite) -> Iterator[Call]:
    """Make the layer's gradients the errors of its inputs, each in a buffer of its own."""
    errors, error = site.buffers.errors, site.error()
    taken = False
    for index, gradient in [*site.gradients.items(), *((i, error) for i in site.passed)]:
        tensor = site.layer.inputs[index]
        if tensor.name in errors:
            yield kernels.accumulate(gradient, errors[tensor.name], tensor.size)
        elif gradient is error and taken:
            errors[tensor.name] = error_buffer(tensor)
            yield kernels.copy(error, errors[tensor.name], tensor.size)
        else:
            errors[tensor.name] = gradient
            taken |= gradient is error
