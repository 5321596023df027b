"""Fitting probabilistic models."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from pellucid.client.calls import Calls
from pellucid.client.sources import Source
from pellucid.client.values import as_names, require_options, table_source
from pellucid.v1 import learning_pb2 as pb
from pellucid.v1.learning_pb2_grpc import LearningServiceStub

if TYPE_CHECKING:
    from pellucid.client.job import Job


class LearningCalls(Calls):
    def fit(
        self,
        /,
        kind: str,
        table: Source | Mapping[str, Any],
        name: str = "",
        *,
        file_name: str = "",
        template: Source | None = None,
        required: Iterable[tuple[str, str]] = (),
        forbidden: Iterable[tuple[str, str]] = (),
        request_id: str = "",
        **options: Any,
    ) -> "Job[pb.FitResponse]":
        """Start fitting a model to a file, a dict of columns or a data frame.

        With a `name`, the model goes into the catalog. The result holds its file either way.
        Arrows are (parent, child). `FitOptions` lists the other options.
        """
        require_options(options, pb.FitOptions.DESCRIPTOR.fields_by_name)
        for key in ("columns", "missing"):
            options[key] = as_names(options.get(key) or ())
        request = pb.FitRequest(
            kind=kind,
            table=self.attach(table_source(table)),
            options=pb.FitOptions(
                template=None if template is None else self.attach(template),
                required=[pb.FitArrow(parent=parent, child=child) for parent, child in required],
                forbidden=[pb.FitArrow(parent=parent, child=child) for parent, child in forbidden],
                **options,
            ),
            name=name,
            file_name=file_name,
            request_id=request_id,
        )
        return self._submit(self._stub(LearningServiceStub).Fit, request, pb.FitResponse)
