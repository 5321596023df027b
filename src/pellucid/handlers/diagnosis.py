"""Photos as evidence. They are classified by the vision service, so no ONNX is loaded here."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pellucid.errors import InvalidInputError, LimitExceededError, UnsupportedError
from pellucid.handlers.context import Handler
from pellucid.handlers.query_messages import findings_of
from pellucid.pgm.diagnosis import (
    UNIFORM,
    LabelMap,
    diagnose,
    require_combination,
    smooth_predictions,
)
from pellucid.pgm.formats import kind_of
from pellucid.pgm.network import ROW_SUM_TOLERANCE, Network
from pellucid.pgm.parameters import Floats, require_room
from pellucid.pgm.posterior import EXACT
from pellucid.progress import Progress
from pellucid.v1 import diagnosis_pb2 as pb
from pellucid.v1.common_pb2 import File
from pellucid.v1.query_pb2 import Marginal

MAX_PHOTOS = 256  # As evidence for a network, or to be explained.
MAX_FRAMES = 20_000
_EVERY_CLASS = 2**31 - 1


class DiagnosisHandler(Handler):
    service = pb.DESCRIPTOR.services_by_name["DiagnosisService"]

    def diagnose(self, request: pb.DiagnoseRequest, progress: Progress) -> pb.DiagnoseResponse:
        loaded = self.context.probabilistic_model(request.model)
        shown = _checked_variables(request, loaded.model)
        response = pb.DiagnoseResponse(model=loaded.name, method=EXACT)
        labels, probabilities = self._classify(request, response, progress)
        prior = UNIFORM if request.prior.uniform else dict(request.prior.weights)
        label_map = LabelMap(labels, dict(request.mapping), prior)
        if isinstance(loaded.model, Network):
            _weigh(loaded.model, probabilities, label_map, shown, request, response, progress)
        else:
            _smooth(loaded.model, probabilities, label_map, response)
        if request.explain:
            client = self.context.client_for(request.classifier_model)
            for image, photo in zip(request.images, response.photos, strict=True):
                progress(1.0)
                job = client.explain(
                    response.classifier_model, self._inline(image), "gradcam", **self._card(request)
                )
                photo.explanation_job = job.id
        return response

    def _classify(
        self, request: pb.DiagnoseRequest, response: pb.DiagnoseResponse, progress: Progress
    ) -> tuple[list[str], Floats]:
        """Every class's label, and its probability in each photo. Starts each photo's answer."""
        client = self.context.client_for(request.classifier_model)
        rows, labels = list[Floats](), list[str]()
        images = map(self._inline, request.images)
        answers = client.classify_stream(
            request.classifier_model, images, _EVERY_CLASS, **self._card(request)
        )
        for image, answer in zip(request.images, answers, strict=True):
            progress(len(rows) / len(request.images))
            if error := answer.error:
                raise error if image.name in str(error) else type(error)(f"{image.name}: {error}")
            predictions = answer.predictions
            if not rows:
                require_room(len(request.images), len(predictions))
                labels = [p.label for p in sorted(predictions, key=lambda p: p.index)]
                response.classifier_model = answer.message.model
            row = np.zeros(len(labels))
            row[[p.index for p in predictions]] = [p.probability for p in predictions]
            if row.min() < 0 or abs(row.sum() - 1) > ROW_SUM_TOLERANCE:
                raise UnsupportedError(
                    f"The outputs of {request.classifier_model} are not one choice among classes: "
                    f"they sum to {row.sum():.3g}. Use a classifier with a softmax or one logit."
                )
            rows.append(row)
            best = predictions[0]
            response.photos.add(image=image.name, label=best.label, probability=best.probability)
        return labels, np.array(rows)

    def _inline(self, file: File) -> File:
        return File(name=file.name, data=self.context.read(file))

    def _card(self, request: pb.DiagnoseRequest) -> dict[str, Any]:
        card = request.card
        files = {f.name: self._inline(file) for f, file in card.ListFields() if f.name != "preset"}
        return {"preset": card.preset or None, **files}


def _checked_variables(request: pb.DiagnoseRequest, model: Any) -> list[str]:
    """Each photo's variable. Refuses what it can before any photo is classified."""
    photos, kind = len(request.images), kind_of(model)
    if kind not in ("network", "hmm"):
        raise UnsupportedError(f"Photos are evidence for a network or an HMM, not a {kind} model.")
    most = MAX_PHOTOS if kind == "network" or request.explain else MAX_FRAMES
    if photos > most:
        raise LimitExceededError(f"This call takes at most {most:,} photos. Send fewer.")
    if not photos:
        raise InvalidInputError("There are no photos. Give at least one.")
    if request.prior.uniform == bool(request.prior.weights):
        raise InvalidInputError(
            "State the classifier's training prior, so that it is not counted twice: 'uniform' "
            "if its classes were balanced, or else each label's count or share."
        )
    if kind == "hmm":
        if request.variables or request.combine or request.targets or request.evidence.ByteSize():
            raise InvalidInputError(
                "For a hidden Markov model, photos are frames that show its state. Leave out "
                "the variable, targets, other findings and how to combine."
            )
        return []
    if request.evidence.HasField("uai"):
        raise UnsupportedError("A diagnosis takes no UAI evidence file. Give its findings by name.")
    if len(request.variables) not in (1, photos):
        raise InvalidInputError(
            "Name the variable that the photos show (--variable): one for all, or one for each."
        )
    shown = [model[name].name for name in request.variables] * (photos // len(request.variables))
    require_combination(shown, request.combine)
    return shown


def _weigh(
    network: Network,
    probabilities: Floats,
    labels: LabelMap,
    shown: list[str],
    request: pb.DiagnoseRequest,
    response: pb.DiagnoseResponse,
    progress: Progress,
) -> None:
    known = findings_of(request.evidence)
    known["targets"] = list(request.targets) or None
    found = diagnose(
        network, probabilities, labels, shown, combine=request.combine, progress=progress, **known
    )
    response.marginals.extend(_marginals(found.posterior))
    response.before.extend(_marginals(found.before))
    for photo, effect in zip(response.photos, found.photos, strict=True):
        photo.variable = effect.variable
        photo.states.extend(effect.likelihoods)
        photo.likelihoods.extend(effect.likelihoods.values())
        photo.moved.update(effect.moved)
        photo.without.extend(_marginals(effect.without))


def _smooth(
    model: Any, probabilities: Floats, labels: LabelMap, response: pb.DiagnoseResponse
) -> None:
    beliefs, path = smooth_predictions(model, probabilities, labels)
    likelihoods = labels.likelihoods(probabilities, model.state_names)
    for frame, photo in enumerate(response.photos):
        photo.variable, photo.state = model.hidden_name, model.states[path.positions[frame]]
        photo.states.extend(model.states)
        photo.likelihoods.extend(likelihoods[frame].tolist())
        photo.smoothed.extend(beliefs.probabilities[frame].tolist())


def _marginals(posterior: Mapping[str, dict[str, float]]) -> list[Marginal]:
    return [
        Marginal(variable=name, states=p, probabilities=p.values()) for name, p in posterior.items()
    ]
