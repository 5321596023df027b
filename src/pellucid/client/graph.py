"""Calls about a probabilistic model's graph."""

import html
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pellucid.client.calls import Calls
from pellucid.client.sources import Source
from pellucid.client.values import Value, as_names, as_texts
from pellucid.v1 import graph_pb2 as pb
from pellucid.v1.graph_pb2_grpc import GraphServiceStub


class Drawing(NamedTuple):
    """An SVG or DOT document. A notebook shows it."""

    text: str

    def _repr_html_(self) -> str:
        return self.text if self.text.startswith("<svg") else f"<pre>{html.escape(self.text)}</pre>"


class GraphCalls(Calls):
    def describe_graph(self, model: str) -> pb.DescribeGraphResponse:
        """The model's kind, nodes, factorisation and parameter counts."""
        return self._stub(GraphServiceStub).DescribeGraph(pb.DescribeGraphRequest(model=model))

    def d_separation(
        self,
        model: str,
        first: str | Iterable[str],
        second: str | Iterable[str],
        given: str | Iterable[str] = (),
        max_paths: int | None = None,
    ) -> pb.CheckSeparationResponse:
        """Whether the graph makes two sets independent given a third, and the paths that say so."""
        request = pb.CheckSeparationRequest(
            model=model,
            first=as_names(first),
            second=as_names(second),
            given=as_names(given),
            max_paths=max_paths,
        )
        return self._stub(GraphServiceStub).CheckSeparation(request)

    def markov_blanket(self, model: str, variable: str) -> pb.GetMarkovBlanketResponse:
        """A variable's parents, children, and children's other parents."""
        request = pb.GetMarkovBlanketRequest(model=model, variable=variable)
        return self._stub(GraphServiceStub).GetMarkovBlanket(request)

    def check_independences(
        self, model: str, table: Source, alpha: float | None = None
    ) -> pb.CheckIndependencesResponse:
        """Test a table against the independences that a network's graph implies."""
        request = pb.CheckIndependencesRequest(model=model, table=self.attach(table), alpha=alpha)
        return self._stub(GraphServiceStub).CheckIndependences(request)

    def draw_graph(
        self,
        model: str,
        given: Mapping[str, Value] | None = None,
        *,
        observed: str | Iterable[str] = (),
        do: Mapping[str, Value] | None = None,
        beliefs: bool | None = None,
        assume_causal: bool = False,
        file_format: str = "svg",
    ) -> Drawing:
        """A picture as `svg` or `dot`. By default it shows beliefs if all findings have values."""
        shaded = as_names(observed)
        request = pb.DrawGraphRequest(
            model=model,
            format=file_format,
            observed=shaded,
            given=as_texts(given),
            do=as_texts(do),
            beliefs=bool((given or do) and not shaded) if beliefs is None else beliefs,
            assume_causal=assume_causal,
        )
        return Drawing(self._stub(GraphServiceStub).DrawGraph(request).text)

    def lay_out_graph(
        self, model: str, sizes: Mapping[str, tuple[float, float]] | None = None
    ) -> pb.LayOutGraphResponse:
        """Where to draw each node and arrow, given any nodes' widths and heights in pixels."""
        request = pb.LayOutGraphRequest(model=model)
        for name, (width, height) in (sizes or {}).items():
            request.sizes.add(name=name, width=width, height=height)
        return self._stub(GraphServiceStub).LayOutGraph(request)

    def convert_model(self, model: str, file_name: str) -> pb.ConvertModelResponse:
        """The bytes of the model in the format that the suffix of `file_name` says."""
        request = pb.ConvertModelRequest(model=model, file_name=file_name)
        return self._stub(GraphServiceStub).ConvertModel(request)
