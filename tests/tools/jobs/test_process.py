"""A group is asked to end, and then made to."""

import asyncio
import os
from subprocess import PIPE

from tools.jobs import process

# The leader tidies up when asked. Its child will not go, and holds the pipe open.
LINE = "trap 'echo tidied; exit' TERM; (trap '' TERM; echo ready; exec sleep 100) & wait"
ENV = {"PATH": os.defpath}


def test_a_group_gets_term_and_then_kill(tmp_path):
    async def rest_of_output():
        leader = await process.start_group(["sh", "-c", LINE], tmp_path, ENV, stdout=PIPE)
        await leader.stdout.readline()
        await process.end_group(leader)
        return await asyncio.wait_for(leader.stdout.read(), 20)

    assert asyncio.run(rest_of_output()) == b"tidied\n"


def test_the_blocking_way_does_the_same(tmp_path):
    leader = process.start_group_blocking(["sh", "-c", LINE], tmp_path, ENV, stdout=PIPE)
    leader.stdout.readline()
    process.end_group_blocking(leader)
    assert leader.communicate(timeout=20)[0] == b"tidied\n"
