"""Calls about linear-Gaussian networks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pellucid.client.calls import Calls
from pellucid.client.values import Value, as_names, as_texts
from pellucid.notebook import html_table
from pellucid.v1.gaussian_pb2 import QueryGaussianRequest, QueryGaussianResponse
from pellucid.v1.gaussian_pb2_grpc import GaussianServiceStub


class Belief(NamedTuple):
    """Numbers for a scalar variable. For a vector, lists, and the covariance as `variance`."""

    mean: Any
    variance: Any
    sd: Any


class GaussianAnswer(Mapping[str, Belief]):
    """Each target's marginal by name. `columns`, `mean` and `covariance` need `joint=True`."""

    def __init__(self, message: QueryGaussianResponse) -> None:
        self.message, self.log_evidence, self.method = message, message.log_evidence, message.method
        self.columns, self.mean = tuple(message.joint.columns), list(message.joint.mean)
        self.covariance = _matrix(message.joint)
        self._marginals = {normal.variable: normal for normal in message.marginals}

    def __getitem__(self, name: str) -> Belief:
        normal = self._marginals[name]
        covariance = _matrix(normal)
        sd = [row[index] ** 0.5 for index, row in enumerate(covariance)]
        if len(sd) == 1:
            return Belief(normal.mean[0], covariance[0][0], sd[0])
        return Belief(list(normal.mean), covariance, sd)

    def __iter__(self) -> Iterator[str]:
        return iter(self._marginals)

    def __len__(self) -> int:
        return len(self._marginals)

    def __repr__(self) -> str:
        return f"GaussianAnswer({dict(self)}, log_evidence={self.log_evidence})"

    def components(self) -> Iterator[tuple[str, float, float]]:
        """The name, mean and standard deviation of every component of every target."""
        for normal in self.message.marginals:
            variances = normal.covariance[:: len(normal.mean) + 1]
            yield from zip(normal.columns, normal.mean, (v**0.5 for v in variances), strict=True)

    def _repr_html_(self) -> str:
        return html_table(("variable", "mean", "sd"), self.components())


class GaussianCalls(Calls):
    def query_gaussian(
        self,
        model: str,
        given: Mapping[str, Value] | None = None,
        targets: Sequence[str] = (),
        *,
        do: Mapping[str, Value] | None = None,
        assume_causal: bool = False,
        joint: bool = False,
    ) -> GaussianAnswer:
        """Means and variances in a linear-Gaussian network, given findings and interventions."""
        request = QueryGaussianRequest(
            model=model,
            targets=as_names(targets),
            given=as_texts(given),
            do=as_texts(do),
            assume_causal=assume_causal,
            joint=joint,
        )
        return GaussianAnswer(self._stub(GaussianServiceStub).QueryGaussian(request))


def _matrix(normal: QueryGaussianResponse.Normal) -> list[list[float]]:
    size = len(normal.mean)
    return [list(normal.covariance[row * size : (row + 1) * size]) for row in range(size)]
