import asyncio
import inspect

import pytest

from pellucid import AsyncClient, Client, demo
from pellucid.errors import CancelledError, DeadlineExceededError, NotFoundError
from tests.samples import classifier_file, endless_job, photo_bytes


def test_it_has_every_call_of_the_blocking_client():
    names = {name for name, _ in inspect.getmembers(Client, inspect.isfunction) if name[0] != "_"}
    for name in names - {"card", "close"}:
        method = getattr(AsyncClient, name)
        assert inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)
        assert method.__doc__, name


def test_calls_streams_and_jobs(stack, tmp_path):
    async def photos():
        for seed in range(3):
            await asyncio.sleep(0)
            yield photo_bytes(seed)

    async def use():
        async with AsyncClient(stack.client()) as client:
            await client.add_model(demo.FUEL_GAUGE, "async-gauge")
            await client.add_model(classifier_file(tmp_path), "async-tiny")
            asked = (client.query("async-gauge", {"Gauge": state}) for state in ("empty", "full"))
            empty = [answer["Tank"]["empty"] for answer in await asyncio.gather(*asked)]
            assert empty == pytest.approx([0.081 / 0.315, 0.019 / 0.685])
            streamed = [
                one.predictions async for one in client.classify_stream("async-tiny", photos())
            ]
            assert streamed[2] == (await client.classify("async-tiny", photo_bytes(2))).predictions
            job = await client.explain("async-tiny", photo_bytes(2))
            assert (await job.wait()).target.label == streamed[2][0].label
            assert job.id in [listed.id async for listed in client.list_jobs("SUCCEEDED")]

            endless = await endless_job(client, "async-tiny")
            with pytest.raises(DeadlineExceededError):
                await endless.wait(0.05)
            await endless.cancel()
            with pytest.raises(CancelledError):
                await endless.wait()
            with pytest.raises(NotFoundError):
                await client.query("absent")

    asyncio.run(use())
