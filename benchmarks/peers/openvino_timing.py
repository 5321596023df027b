"""Prints OpenVINO's milliseconds on one core for each ONNX file, in the peers' environment."""

import sys
import time

import numpy as np
import openvino


def milliseconds(path):
    core = openvino.Core()
    model = core.read_model(path)
    model.reshape([1, 3, 224, 224])
    options = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", options).create_infer_request()
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    seconds = []
    for _ in range(5):
        start = time.process_time()
        request.infer([image])
        seconds.append(time.process_time() - start)
    return 1000 * min(seconds)


if __name__ == "__main__":
    print(*map(milliseconds, sys.argv[1:]))
