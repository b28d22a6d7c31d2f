import asyncio

from service.stub_tasks import block_process, get_pid, kill_process

from talkprint import ClipError
from talkprint.service.pool import Pool
from talkprint.service.settings import Settings


def test_crash_or_timeout_fails_only_its_own_task(tmp_path):
    async def run_tasks():
        pool = Pool(Settings(tmp_path / "g.db", "a", "k", worker_count=1, task_timeout_seconds=3))
        async with pool.manage_lifespan():
            tasks = get_pid, kill_process, get_pid, block_process, get_pid
            return await asyncio.gather(*map(pool.run_task, tasks), return_exceptions=True)

    results = asyncio.run(run_tasks())
    assert [type(result) for result in results] == [int, ClipError, int, ClipError, int]
    assert len(set(results[::2])) == 3  # each failure replaced the process
    assert [isinstance(error.__cause__, TimeoutError) for error in results[1::2]] == [False, True]
