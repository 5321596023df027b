"""The client for asyncio."""

from collections.abc import AsyncIterator
from typing import Self

from google.protobuf.message import Message

from pellucid.client import Client, awaitable
from pellucid.client.awaitable import AsyncJob


class AsyncClient(awaitable.Wrapper):
    """Every call of `Client`, awaited. Streams are async iterators, and may be fed by one.

    It wraps the client that it is given, or else `Client()`.
    """

    def __init__(self, client: Client | None = None) -> None:
        self.blocking = client or Client()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.blocking.close()

    async def list_jobs(self, state: str = "") -> AsyncIterator[AsyncJob[Message]]:
        """The jobs that are kept, newest first; with `state`, those in that state."""
        async for job in awaitable.stream(Client.list_jobs)(self, state):
            yield AsyncJob(job)

    inspect = awaitable.call(Client.inspect)
    features = awaitable.call(Client.features)
    scan = awaitable.call(Client.scan)
    optimize = awaitable.job(Client.optimize)

    attach = awaitable.call(Client.attach)
    attach_all = awaitable.call(Client.attach_all)
    read = awaitable.call(Client.read)

    add_model = awaitable.call(Client.add_model)
    get_model = awaitable.call(Client.get_model)
    list_models = awaitable.stream(Client.list_models)
    remove_model = awaitable.call(Client.remove_model)
    list_presets = awaitable.call(Client.list_presets)

    diagnose = awaitable.call(Client.diagnose)

    explain = awaitable.job(Client.explain)
    explain_all = awaitable.job(Client.explain_all)
    explained = awaitable.call(Client.explained)
    draw_explanations = awaitable.call(Client.draw_explanations)
    explanation_methods = awaitable.call(Client.explanation_methods)
    explainable_layers = awaitable.call(Client.explainable_layers)
    attack = awaitable.job(Client.attack)
    measure_robustness = awaitable.job(Client.measure_robustness)

    query_gaussian = awaitable.call(Client.query_gaussian)

    describe_graph = awaitable.call(Client.describe_graph)
    d_separation = awaitable.call(Client.d_separation)
    markov_blanket = awaitable.call(Client.markov_blanket)
    check_independences = awaitable.call(Client.check_independences)
    draw_graph = awaitable.call(Client.draw_graph)
    lay_out_graph = awaitable.call(Client.lay_out_graph)
    convert_model = awaitable.call(Client.convert_model)

    job = awaitable.job(Client.job)
    delete_job = awaitable.call(Client.delete_job)
    status = awaitable.call(Client.status)

    fit = awaitable.job(Client.fit)

    query_mixture = awaitable.call(Client.query_mixture)
    query_mixture_cases = awaitable.stream(Client.query_mixture_cases)

    query = awaitable.call(Client.query)
    query_joint = awaitable.call(Client.query_joint)
    query_most_probable = awaitable.call(Client.query_most_probable)
    query_why = awaitable.call(Client.query_why)
    estimate_cost = awaitable.call(Client.estimate_cost)
    query_cases = awaitable.stream(Client.query_cases)
    sample_batches = awaitable.stream(Client.sample_batches)
    sample = awaitable.call(Client.sample)

    query_sequences = awaitable.call(Client.query_sequences)
    query_sequences_batches = awaitable.stream(Client.query_sequences_batches)
    filter_stream = awaitable.stream(Client.filter_stream)

    draw_filters = awaitable.job(Client.draw_filters)
    draw_feature_maps = awaitable.job(Client.draw_feature_maps)
    top_patches = awaitable.job(Client.top_patches)
    maximize = awaitable.job(Client.maximize)
    dream = awaitable.job(Client.dream)
    stylize = awaitable.job(Client.stylize)

    classify = awaitable.call(Client.classify)
    classify_batch = awaitable.call(Client.classify_batch)
    classify_stream = awaitable.stream(Client.classify_stream)
    detect = awaitable.call(Client.detect)
    detect_batch = awaitable.call(Client.detect_batch)
    detect_stream = awaitable.stream(Client.detect_stream)
    segment = awaitable.call(Client.segment)
    segment_batch = awaitable.call(Client.segment_batch)
    segment_stream = awaitable.stream(Client.segment_stream)
    evaluate = awaitable.job(Client.evaluate)
