"""An ONNX classifier for MLServer, with Pillow. Runs in the peers' own environment."""

import asyncio
import io
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort
from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.types import InferenceResponse
from PIL import Image

SIDE, RESIZED = 224, 235
MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None] * 255
SPREAD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None] * 255


class Classifier(MLModel):
    """`threads` is for onnxruntime. `pooled` takes requests off the event loop, one to a core."""

    async def load(self):
        self.options = self.settings.parameters.extra
        options = ort.SessionOptions()
        options.intra_op_num_threads = self.options["threads"]
        self.session = ort.InferenceSession(self.settings.parameters.uri, options)
        self.input = self.session.get_inputs()[0].name
        self.pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        return True

    async def predict(self, payload):
        if not self.options["pooled"]:
            return self.answer(payload.inputs[0])
        return await asyncio.wrap_future(self.pool.submit(self.answer, payload.inputs[0]))

    def answer(self, given):
        if given.datatype != "BYTES":
            [scores] = self.session.run(None, {self.input: NumpyCodec.decode_input(given)})
            outputs = [NumpyCodec.encode_output("scores", scores)]
            return InferenceResponse(model_name=self.name, outputs=outputs)
        [[scores]] = self.session.run(None, {self.input: self.prepare(given.data[0])})
        odds = np.exp(scores - scores.max())
        best = np.argsort(-odds)[:5]
        outputs = [
            StringCodec.encode_output("labels", [str(index) for index in best]),
            NumpyCodec.encode_output("probabilities", odds[best] / odds.sum()),
        ]
        return InferenceResponse(model_name=self.name, outputs=outputs)

    def prepare(self, data):
        """Resize and centre crop in one step, as timm's bicubic 0.95 crop."""
        image = Image.open(io.BytesIO(data))
        if self.options["reduced"]:
            image.draft("RGB", (RESIZED, RESIZED))
        if image.mode != "RGB":
            image = image.convert("RGB")
        half, x, y = min(image.size) * SIDE / RESIZED / 2, image.width / 2, image.height / 2
        box = (x - half, y - half, x + half, y + half)
        pixels = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC, box))
        return ((pixels.transpose(2, 0, 1).astype(np.float32, order="C") - MEAN) / SPREAD)[None]
