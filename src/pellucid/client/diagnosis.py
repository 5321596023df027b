"""Photos as evidence for a network or a hidden Markov model."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from pellucid.client.calls import Calls
from pellucid.client.query import Known, fill_question
from pellucid.client.sources import Source
from pellucid.client.values import as_names, by_variable
from pellucid.pgm.posterior import Posterior, States, Targets
from pellucid.v1 import diagnosis_pb2 as pb
from pellucid.v1.common_pb2 import File
from pellucid.v1.diagnosis_pb2_grpc import DiagnosisServiceStub


class Diagnosed(Posterior):
    """The posteriors given everything. `before` has no photo, and `photos` each one's part."""

    def __init__(self, message: pb.DiagnoseResponse) -> None:
        super().__init__(by_variable(message.marginals), None, message.method)
        self.message, self.photos = message, message.photos
        self.before = by_variable(message.before)


class DiagnosisCalls(Calls):
    def diagnose(
        self,
        /,
        model: str,
        classifier: str,
        images: Source | Iterable[Source],
        variable: str | Iterable[str] = (),
        mapping: Mapping[Any, str] | None = None,
        *,
        prior: str | Mapping[Any, float],
        combine: str = "",
        given: States | None = None,
        targets: Targets = None,
        explain: bool = False,
        preset: str | None = None,
        card: Source | None = None,
        labels: Source | None = None,
        **known: Unpack[Known],
    ) -> Diagnosed:
        """Classify photos of a network's `variable`, and weigh them with the other findings.

        `mapping` takes labels to states, with `*` for all the rest. `prior` is the classifier's
        training prior: `uniform`, or counts by label or state. Several photos of one variable
        need `combine`: `independent` or `average`. `explain` starts a Grad-CAM job for each.
        For a hidden Markov model, the photos are frames, and each gets `smoothed` and `state`.
        """
        several = [images] if isinstance(images, str | bytes | os.PathLike | File) else list(images)
        weights = {} if isinstance(prior, str) else {str(key): prior[key] for key in prior}
        request = pb.DiagnoseRequest(
            model=model,
            classifier_model=classifier,
            card=self.card(preset, card, labels),
            images=self.attach_all(several),
            variables=as_names(variable),
            mapping={str(label): str(state) for label, state in (mapping or {}).items()},
            prior=pb.TrainingPrior(uniform=str(prior).lower() == "uniform", weights=weights),
            combine=combine,
            explain=explain,
        )
        fill_question(self, request, given, targets, known)
        return Diagnosed(self._stub(DiagnosisServiceStub).Diagnose(request))
