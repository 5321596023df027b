"""Questions about a probabilistic model's graph, pictures of it, and the model as a file."""

from decimal import Context, Decimal
from typing import Any

from pellucid.errors import InvalidInputError, UnsupportedError, suggest
from pellucid.handlers.context import Handler
from pellucid.pgm import graph
from pellucid.pgm.formats import export_model, kind_of
from pellucid.pgm.gaussian import GaussianNetwork
from pellucid.pgm.graph.drawing import node_size
from pellucid.pgm.graph.independence import DEFAULT_ALPHA
from pellucid.pgm.graph.layout import lay_out
from pellucid.pgm.graph.separation import DEFAULT_PATHS
from pellucid.pgm.network import Network
from pellucid.pgm.tables import read_table
from pellucid.progress import Progress
from pellucid.v1 import graph_pb2 as pb

MAX_NODE_PIXELS = 10_000
_DRAWERS = {"svg": graph.draw_svg, "dot": graph.draw_dot}


class GraphHandler(Handler):
    service = pb.DESCRIPTOR.services_by_name["GraphService"]

    def describe_graph(
        self, request: pb.DescribeGraphRequest, progress: Progress
    ) -> pb.DescribeGraphResponse:
        loaded = self.context.probabilistic_model(request.model)
        model = loaded.model
        dag, count = graph.Dag(model), graph.count_parameters(model)
        response = pb.DescribeGraphResponse(
            model=loaded.name,
            kind=kind_of(model),
            factorisation=dag.factorisation(),
            free_parameters=count.free,
            learned_structure=getattr(model, "learned_structure", False),
            notes=model.notes,
        )
        if count.full_joint is not None:
            digits = 12 if count.full_joint < 10**12 else 3
            response.full_joint_parameters = f"{Context(digits).plus(Decimal(count.full_joint)):g}"
        for name, parents in dag.parents.items():
            states = model[name].states if isinstance(model, Network) else ()
            response.nodes.add(name=name, parents=parents, states=states)
        return response

    def check_separation(
        self, request: pb.CheckSeparationRequest, progress: Progress
    ) -> pb.CheckSeparationResponse:
        loaded = self.context.probabilistic_model(request.model)
        paths = request.max_paths if request.HasField("max_paths") else DEFAULT_PATHS
        verdict = graph.d_separation(
            loaded.model, request.first, request.second, request.given, paths
        )
        response = pb.CheckSeparationResponse(
            model=loaded.name, separated=verdict.separated, more_paths=verdict.more_paths
        )
        for path in verdict.paths:
            sent = response.paths.add(
                nodes=path.nodes, text=path.text, open=path.is_open, reason=path.reason
            )
            for junction in path.junctions:
                sent.junctions.add(**junction._asdict())
        return response

    def get_markov_blanket(
        self, request: pb.GetMarkovBlanketRequest, progress: Progress
    ) -> pb.GetMarkovBlanketResponse:
        loaded = self.context.probabilistic_model(request.model)
        dag = graph.Dag(loaded.model)
        [variable] = dag.resolve(request.variable)
        return pb.GetMarkovBlanketResponse(
            model=loaded.name, variable=variable, **dag.markov_blanket(variable)._asdict()
        )

    def check_independences(
        self, request: pb.CheckIndependencesRequest, progress: Progress
    ) -> pb.CheckIndependencesResponse:
        loaded = self.context.probabilistic_model(request.model)
        with self.context.path_of(request.table) as path:
            table = read_table(path, request.table.name or "the table")
        alpha = request.alpha if request.HasField("alpha") else DEFAULT_ALPHA
        report = graph.check_independences(loaded.model, table, alpha, progress)
        response = pb.CheckIndependencesResponse(
            model=loaded.name,
            method=report.method,
            untestable=report.untestable,
            notes=report.notes,
        )
        for test in report.tests:
            response.tests.add(**test._asdict())
        return response

    def draw_graph(self, request: pb.DrawGraphRequest, progress: Progress) -> pb.DrawGraphResponse:
        loaded = self.context.probabilistic_model(request.model)
        if (draw := _DRAWERS.get(request.format.lower() or "svg")) is None:
            raise InvalidInputError(
                f"There is no format {request.format!r}. {suggest(request.format, _DRAWERS)}"
            )
        beliefs = self._beliefs(loaded.model, request, progress) if request.beliefs else None
        text = draw(loaded.model, [*request.observed, *request.given], beliefs, request.do)
        return pb.DrawGraphResponse(model=loaded.name, text=text)

    def lay_out_graph(
        self, request: pb.LayOutGraphRequest, progress: Progress
    ) -> pb.LayOutGraphResponse:
        loaded = self.context.probabilistic_model(request.model)
        diagram = graph.diagram_of(loaded.model)
        dag = graph.Dag(diagram)
        sizes = {name: node_size(name) for name in dag.names}
        for box in request.sizes:
            if not (1 <= box.width <= MAX_NODE_PIXELS and 1 <= box.height <= MAX_NODE_PIXELS):
                raise InvalidInputError(
                    f"Give {box.name!r} a width and height of 1 to {MAX_NODE_PIXELS:,} pixels."
                )
            sizes[dag.resolve(box.name)[0]] = box.width, box.height
        layout = lay_out(dag, sizes, diagram.plates)
        response = pb.LayOutGraphResponse(
            model=loaded.name, width=layout.width, height=layout.height
        )
        for name, place in layout.nodes.items():
            response.nodes.add(name=name, **place._asdict())
        for plate, place in zip(diagram.plates, layout.plates, strict=True):
            response.plates.add(name=plate.label, **place._asdict())
        for (parent, child), points in layout.routes.items():
            x, y = zip(*points, strict=True)
            response.routes.add(parent=parent, child=child, x=x, y=y)
        return response

    def convert_model(
        self, request: pb.ConvertModelRequest, progress: Progress
    ) -> pb.ConvertModelResponse:
        loaded = self.context.probabilistic_model(request.model)
        data, renamed = export_model(loaded.model, request.file_name)
        notes = [*loaded.model.notes, *renamed]
        return pb.ConvertModelResponse(model=loaded.name, data=data, notes=notes)

    def _beliefs(self, model: Any, request: pb.DrawGraphRequest, progress: Progress) -> Any:
        if request.observed:
            raise InvalidInputError(
                f"Beliefs need a value for every observed variable. Give {request.observed[0]!r} "
                "one, or draw without beliefs."
            )
        given, do, causal = dict(request.given), dict(request.do), request.assume_causal
        if isinstance(model, GaussianNetwork):
            return model.query(given, do=do, assume_causal=causal)
        if isinstance(model, Network):
            memory_mb = self.context.settings.query_memory_mb
            return model.query(
                given, do=do, assume_causal=causal, memory_mb=memory_mb, progress=progress
            )
        raise UnsupportedError(
            "Beliefs can be drawn on discrete and Gaussian networks. Draw this model without them."
        )
