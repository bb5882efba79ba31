import asyncio
import inspect

import pytest

import wellkept
from tests.support.clients import get_contents

pytestmark = pytest.mark.sqlite


def test_async_store_has_every_method_of_the_store():
    assert [name for name in dir(wellkept.Store) if name[0] != "_" and not hasattr(wellkept.AsyncStore, name)] == []


def test_methods_are_coroutines_with_the_declared_signature(store):
    async def get_method():
        async with wellkept.open_async() as async_store:
            return async_store.save

    method = asyncio.run(get_method())
    assert inspect.iscoroutinefunction(method)
    assert inspect.signature(method) == inspect.signature(store.save)


def test_results_equal_those_of_the_store(store):
    async def save_and_export():
        async with wellkept.open_async() as async_store:
            alice = async_store.for_user("alice")
            await alice.import_lines([{"content": f"Note {number}"} for number in range(150)], defer_embed=True)
            return [line async for line in alice.export()], await async_store.list_users()

    assert asyncio.run(save_and_export()) == (list(store.for_user("alice").export()), store.list_users())


def test_write_that_waits_for_the_lock_blocks_neither_the_loop_nor_a_search(store):
    async def save_while_locked():
        async with wellkept.open_async() as async_store:
            with store.backend.create_context().write_transaction():
                saves = [asyncio.create_task(async_store.save(f"Note {n}", defer_embed=True)) for n in range(40)]
                await asyncio.sleep(0)
                recalled = await async_store.recall(mode="recent")
                assert not any(save.done() for save in saves)
            return get_contents(recalled), {saved.action for saved in await asyncio.gather(*saves)}

    assert asyncio.run(save_while_locked()) == ([], {"created"})


def test_error_of_opening_is_raised_on_entry():
    async def open_store():
        await wellkept.open_async(api_key="wk_unknown")

    with pytest.raises(wellkept.Unauthorized):
        asyncio.run(open_store())


def test_close_completes_pending_calls_and_rejects_later_ones(store):
    async def close_during_save():
        async_store = await wellkept.open_async()
        save = asyncio.create_task(async_store.save("Kept", defer_embed=True))
        await asyncio.sleep(0)
        await async_store.close()
        await save
        with pytest.raises(wellkept.Unavailable, match="closed"):
            await async_store.recall(mode="recent")

    asyncio.run(close_during_save())
    assert get_contents(store.recall(mode="recent")) == ["Kept"]
