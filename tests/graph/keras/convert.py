"""Writes the ONNX files beside it. It needs tensorflow-cpu 2.21 and tf2onnx 1.17."""

import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from keras import layers


def residual(x):
    y = layers.BatchNormalization()(layers.Conv2D(4, 3, padding="same")(x))
    return layers.ReLU()(x + y)


def branches(x):
    pooled = layers.AveragePooling2D(3, 1, "same")(x)
    return layers.Concatenate()([layers.Conv2D(3, 1, activation="tanh")(x), pooled])


NETWORKS = {
    "classifier": (
        (12, 10, 3),
        layers.Rescaling(0.5, -0.1),
        layers.Conv2D(4, 3, 2, "same", activation="relu"),
        residual,
        layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2, activation="relu6"),
        layers.MaxPooling2D(2, padding="same"),
        layers.Flatten(),
        layers.Dense(3, activation="softmax"),
    ),
    "autoencoder_1d": (
        (32, 2),
        layers.Conv1D(4, 7, 2, "same", activation="relu"),
        layers.Flatten(),
        layers.Dense(5),
        layers.Dense(32, activation="relu"),
        layers.Reshape((8, 4)),
        layers.UpSampling1D(2),
        layers.Conv1DTranspose(2, 7, 2, "same"),
    ),
    "autoencoder_2d": (
        (10, 10, 1),
        layers.ZeroPadding2D(((0, 1), (0, 1))),
        layers.Conv2D(4, 3, 2, activation="relu"),
        branches,
        layers.UpSampling2D(),
        layers.Cropping2D(1),
        layers.UpSampling2D(interpolation="bilinear"),
        layers.Conv2DTranspose(2, 3, 2, "same", activation="sigmoid"),
    ),
}


def convert(name, shape, *steps):
    x = first = keras.Input(shape)
    for step in steps:
        x = step(x)
    model, stem = keras.Model(first, x), Path(__file__).with_name(name)
    model.set_weights(
        [w + np.random.uniform(0, 0.2, w.shape) * (w.ndim == 1) for w in model.get_weights()]
    )
    signature = [tf.TensorSpec((None, *shape), name="x")]
    function = tf.function(lambda x: model(x))
    save(tf2onnx.convert.from_function(function, signature, opset=13)[0], f"{stem}_float.onnx")
    lite = tf.lite.TFLiteConverter.from_keras_model(model)
    lite.optimizations = [tf.lite.Optimize.DEFAULT]
    lite.representative_dataset = lambda: ([x] for x in np.random.randn(30, 1, *shape).astype("f"))
    ends = "uint8" if name == "classifier" else "int8"
    lite.inference_input_type = lite.inference_output_type = getattr(tf, ends)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "model.tflite")).write_bytes(lite.convert())
        save(tf2onnx.convert.from_tflite(str(file), opset=17)[0], f"{stem}_{ends}.onnx")


def save(model, path):
    model.graph.doc_string = ""
    Path(path).write_bytes(model.SerializeToString())


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    for name, description in NETWORKS.items():
        convert(name, *description)
