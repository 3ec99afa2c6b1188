"""One turn of an outside program. Its text is logged as sent first, so it never goes twice."""

import asyncio
import time
from functools import partial

from msgspec import Raw
from msgspec.structs import replace

from events import kinds as e
from events.codec import encode
from orchestrator.engine.engine import Work
from orchestrator.engine.senders import Sender
from orchestrator.programs.acp import briefing, terms
from orchestrator.programs.acp.changes import Changes
from orchestrator.programs.acp.codex import Transcript
from orchestrator.programs.acp.costs.opencode import Ledger
from orchestrator.programs.acp.costs.spending import Bill
from orchestrator.programs.acp.pool import Pool
from orchestrator.programs.acp.program import MAX_FAILURE_BYTES, Program, ProgramFailed, Unheld
from orchestrator.programs.acp.recorder import TurnRecorder
from orchestrator.programs.acp.reports import at
from orchestrator.programs.passes import Passes
from projections.state.session import Agent
from tools.pipeline import fit
from tools.shell import sandboxed
from tools.tool import Context

INTERRUPTED = (
    "The task was interrupted: the daemon stopped while the program worked on it. It is not sent "
    "again, and may be partly done. The program keeps its conversation: tell it to go on."
)
FORGOT = "(The program could not load its conversation. It is given the tasks and answers so far.)"
DENIED = "Your turn ended at a call that was denied. Go on without it, or say so."


async def ask(work: Work) -> None:
    engine, agent, request = work.engine, work.agent, work.agent.queue[0]
    sender = await engine.senders.get(request.terms.sender)
    folder, home = agent.profile.folder, str(engine.home.folder)
    context = replace(
        sender.context(folder, home, ""),
        isolated=folder != work.session.project,
        deny=request.terms.deny,
        ask=request.terms.ask,
        protected=request.terms.protected,
        path_tools=request.terms.path_tools,
    )
    await _learn_secrets(context, work.session.project)
    if agent.in_flight:
        await Changes(work, context).recover()
        engine.submit(work.session, e.ModelFailed("final", INTERRUPTED, agent=agent.name))
        return
    try:
        await _turn(work, sender, context)
    except ProgramFailed as error:
        why = fit(str(error), context.secrets, MAX_FAILURE_BYTES)
        unheld = isinstance(error, Unheld)
        engine.submit(work.session, e.ModelFailed("final", why, unheld=unheld, agent=agent.name))


async def _turn(work: Work, sender: Sender, context: Context) -> None:
    engine, session, agent = work.engine, work.session, work.agent
    pool, began, changes = engine.service(Pool), time.monotonic(), Changes(work, context)
    resting = await pool.take(agent, sender.env)
    program = resting or await _start(work, sender)
    context.secrets += (program.held.token,)
    program.held.unfinished.clear()
    recorder = None
    try:
        remembers = bool(resting) or await _open(work, program)
        text = briefing.next_text(agent, await engine.prompt(agent.profile.prompt.body), remembers)
        meter = await terms.impose(work, sender, program, context)
        meter.read(text)
        recorder = TurnRecorder(work, context, changes, meter, program.bill)
        if program.is_codex:
            recorder.transcript = await asyncio.to_thread(
                Transcript, sender.env, program.conversation
            )
        if program.is_opencode:
            recorder.ledger = await asyncio.to_thread(Ledger, sender.env, program.conversation)
        await changes.begin()
        prompted = e.ProgramReported("prompted", program.conversation, agent=agent.name)
        engine.submit(session, prompted)
        await engine.log.flushed()
        reply = await program.prompt(text, recorder, partial(_waits_on_orq, agent))
        await _learn_secrets(context, session.project)
        recorder.close()
        await changes.record()
        await engine.feed.until(session, lambda: not agent.open_calls)  # of the team's tools
    except BaseException as error:
        ending = pool.end(program, then=changes.record)
        if recorder:
            recorder.say()
            recorder.close()
        if isinstance(error, ProgramFailed):  # so that the receipt has its files
            await asyncio.wait([ending])
        raise
    program.context_tokens = meter.context_tokens
    pool.rest(program)
    recorder.refund()
    words, stop = recorder.last_words(), at(reply, str, "stopReason")
    if recorder.denied and not words and stop in ("end_turn", "cancelled"):
        engine.submit(session, e.NoteAdded(DENIED, agent=agent.name))  # some take a no as a stop
        stop = "pause_turn"
    elif stop not in ("end_turn", "refusal"):
        stop = fit(f"the program's {stop}", context.secrets, 80)
    words = "\n\n".join(filter(None, [words, *agent.queue[0].questions]))  # for its parent
    turn = e.ModelTurn(
        Raw(encode([{"type": "text", "text": words}] if words else [])),
        stop,
        program.bill.charge(reply, meter),
        round(time.monotonic() - began, 3),
        agent=agent.name,
    )
    engine.submit(session, turn)


async def _learn_secrets(context: Context, project: str) -> None:
    """A program reads secret files as they are, also from a worktree, and may repeat them."""
    for folder in {project, context.folder}:
        there = replace(context, folder=folder)
        context.secrets = await asyncio.to_thread(sandboxed.secrets, there)


async def _start(work: Work, sender: Sender) -> Program:
    passes = work.engine.service(Passes)
    held = passes.issue(work.session, work.agent)
    try:
        return await Program.start(held, sender, str(work.engine.home.folder))
    except BaseException:
        passes.revoke(held)
        raise


async def _open(work: Work, program: Program) -> bool:
    engine, session, agent = work.engine, work.session, work.agent
    if loaded := await program.open(agent.conversation):
        past = (one for one in engine.reader.events(session.id, []) if one.agent == agent.name)
        program.bill = await asyncio.to_thread(Bill, past)
    elif agent.prompted:
        engine.submit(session, e.ProgramReported("said", FORGOT, agent=agent.name))
    return loaded


def _waits_on_orq(agent: Agent) -> bool:
    return any(call.by == "program" or call.stage == "asking" for call in agent.calls.values())
