"""What the review and the timeline ask for."""

import asyncio
import sys

from msgspec.structs import replace

from canvas.server.asked import Asked
from canvas.server.history.review import Changes, changes_of
from canvas.server.project import Project
from canvas.server.views.markdown import clean
from canvas.server.views.timeline import Moment, Timeline
from projections.wire import evidence, history, routes
from projections.wire.api import Integrate


def _undoing(project: Project, asked: Asked) -> history.Undo:
    return history.Undo(
        agent=asked.agent,
        request=asked.request,
        all=asked.all,
        paths=asked.paths,
        confirmed=asked.confirmed,
        redo=asked.redo,
        **project.client.caller(),
    )


def plan_undo(project: Project, asked: Asked) -> history.UndoPlan:
    return project.client.ask(routes.UNDO_PLAN, _undoing(project, asked))


def undo(project: Project, asked: Asked) -> history.Undone:
    return project.client.ask(routes.UNDO, _undoing(project, asked))


def integrate(project: Project, asked: Asked) -> str:
    order = Integrate(agent=asked.agent, markers=asked.markers, **project.client.caller())
    return clean(project.client.ask(routes.INTEGRATE, order).text)


def land(project: Project, asked: Asked) -> evidence.Landed:
    caller = project.client.caller()
    order = evidence.Land(agent=asked.agent, request=asked.request, branch=asked.branch, **caller)
    landed = project.client.ask(routes.LAND, order)
    return replace(
        landed,
        check=landed.check and replace(landed.check, output=clean(landed.check.output)),
        blocked=[replace(each, lines=clean(each.lines)) for each in landed.blocked],
        description=clean(landed.description),
    )


def fork(project: Project, asked: Asked) -> history.Forked:
    order = history.Fork(session=asked.session, at=asked.seq, **project.client.caller())
    return project.client.ask(routes.FORK, order)


def changes_then(project: Project, asked: Asked) -> Changes:
    return changes_of(project.client, asked.agent, request=0, at=asked.seq)


async def moment(project: Project, asked: Asked) -> Moment:
    """With no position it reads the session afresh, and gives its end."""
    async with project.travelling:
        timeline = project.timeline
        if not (asked.position and timeline and timeline.session == asked.session):
            events = await project.events(asked.session, None, sys.maxsize)
            timeline = project.timeline = Timeline(asked.session, events)
        return await asyncio.to_thread(timeline.moment, asked.position)
