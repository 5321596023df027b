"""Queries of linear-Gaussian networks."""

from pellucid.errors import LimitExceededError, UnsupportedError
from pellucid.handlers.context import Handler
from pellucid.pgm.formats import kind_of
from pellucid.pgm.gaussian import GaussianNetwork
from pellucid.progress import Progress
from pellucid.v1 import gaussian_pb2
from pellucid.v1.gaussian_pb2 import QueryGaussianRequest, QueryGaussianResponse

MAX_SENT_COVARIANCES = 4_000_000  # 32 MB, so that an answer fits in one message.


class GaussianHandler(Handler):
    service = gaussian_pb2.DESCRIPTOR.services_by_name["GaussianService"]

    def query_gaussian(
        self, request: QueryGaussianRequest, progress: Progress
    ) -> QueryGaussianResponse:
        loaded = self.context.probabilistic_model(request.model)
        if not isinstance(network := loaded.model, GaussianNetwork):
            raise UnsupportedError(
                f"{loaded.name} is of the kind {kind_of(network)!r}. Name a Gaussian network."
            )
        posterior = network.query(
            dict(request.given), list(request.targets), dict(request.do), request.assume_causal
        )
        spans = list(posterior.spans.items())
        if request.joint:
            spans.append(("", slice(0, len(posterior.columns))))
        if sum((span.stop - span.start) ** 2 for _, span in spans) > MAX_SENT_COVARIANCES:
            raise LimitExceededError(
                f"An answer can hold {MAX_SENT_COVARIANCES:,} covariances. Name fewer targets."
            )
        response = QueryGaussianResponse(
            model=loaded.name, log_evidence=posterior.log_evidence, method=posterior.method
        )
        mean = posterior.mean.tolist()
        for name, span in spans:
            normal = response.marginals.add(variable=name) if name else response.joint
            root = posterior.root[span]
            normal.columns.extend(posterior.columns[span])
            normal.mean.extend(mean[span])
            normal.covariance.extend(root.dot(root.T).ravel().tolist())
        return response
