"""Every route of the daemon's API, with what it takes and gives. docs/api.md explains them.

Each `{part}` of a path is a field of the route's input.
"""

from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from events.kinds import Event
from projections.wire import api, evidence, history, jobs, logins, programs, queries, settings

In = TypeVar("In")
Out = TypeVar("Out")


@dataclass(frozen=True, eq=False)
class Route(Generic[In, Out]):
    method: Literal["GET", "POST"]
    path: str
    input: type[In]
    output: type[Out]
    repeatable: bool = False  # a POST that a client may send again if its answer is lost
    streams: dict[str, type] | None = None  # server-sent events: the named ones, beside `output`


_EVENT: Any = Event  # a union is no `type` to mypy

STATUS = Route("GET", "/status", queries.Query, api.DaemonStatus)
DESCRIPTION = Route("GET", "/openapi.json", queries.Query, dict[str, Any])
SHUTDOWN = Route("POST", "/shutdown", queries.Shutdown, api.Done)

SEND = Route("POST", "/requests", api.Send, api.Accepted)
AGENTS = Route("GET", "/agents", queries.AgentsQuery, list[api.AgentView])
AGENT = Route("GET", "/agent", queries.AgentQuery, api.AgentView)
CANCEL = Route("POST", "/agents/cancel", api.Act, api.Done)
MODE = Route("POST", "/agents/mode", api.SetMode, api.Done, repeatable=True)
DISMISS = Route("POST", "/agents/dismiss", api.Act, api.Done)
RECALL = Route("POST", "/agents/recall", api.Act, api.Done)
CLEAR = Route("POST", "/agents/clear", api.Act, api.Done)
INTEGRATE = Route("POST", "/agents/integrate", api.Integrate, api.Done)
TALK = Route("POST", "/lines", api.Talk, api.Accepted)

SESSIONS = Route("GET", "/sessions", queries.SessionsQuery, list[api.SessionView])
REPORT = Route("GET", "/sessions/{session}", queries.SessionQuery, api.Report)
REQUEST = Route(
    "GET", "/sessions/{session}/requests/{request}", queries.RequestQuery, api.RequestView
)
LATEST_EVENTS = Route("GET", "/sessions/{session}/events", queries.LatestEventsQuery, list[Event])
STREAM: Route[queries.StreamQuery, Any] = Route(
    "GET",
    "/events",
    queries.StreamQuery,
    _EVENT,
    streams={
        "delta": api.Delta,
        "thinking": api.Delta,
        "output": api.Delta,
        "problem": api.Problem,
    },
)

QUESTIONS = Route("GET", "/questions", queries.QuestionsQuery, list[api.QuestionView])
ANSWER = Route("POST", "/questions/{id}", api.Answering, api.Done)

JOBS = Route("GET", "/jobs", jobs.JobsQuery, list[jobs.JobView])
JOB_OUTPUT = Route("GET", "/jobs/output", jobs.JobOutputQuery, jobs.JobOutput)
STOP_JOB = Route("POST", "/jobs/stop", jobs.JobAct, api.Done, repeatable=True)
FORWARD = Route("POST", "/jobs/forward", jobs.Forward, jobs.Forwarded, repeatable=True)

DIFF = Route("POST", "/agents/diff", history.Review, history.Diff, repeatable=True)
UNDO_PLAN = Route("POST", "/agents/undo/plan", history.Undo, history.UndoPlan, repeatable=True)
UNDO = Route("POST", "/agents/undo", history.Undo, history.Undone)
FORK = Route("POST", "/forks", history.Fork, history.Forked)
LAND = Route("POST", "/agents/land", evidence.Land, evidence.Landed)
BISECT = Route("POST", "/agents/bisect", evidence.Bisect, evidence.Bisected)
TRIALS = Route("GET", "/bisects/{key}", evidence.BisectQuery, list[evidence.Trial])
WHY = Route("POST", "/why", evidence.Why, evidence.Origin, repeatable=True)
COLLECT = Route("POST", "/gc", history.Collect, history.Collected, repeatable=True)
RELOCATE = Route("POST", "/projects/relocate", history.Relocate, history.Relocated)

READ_SETTINGS = Route(
    "POST", "/settings/read", api.Caller, dict[str, settings.Setting], repeatable=True
)
WRITE_SETTINGS = Route("POST", "/settings/write", api.Caller, api.Done, repeatable=True)
TYPES = Route("POST", "/types", api.Caller, settings.Types, repeatable=True)
COMMANDS = Route("POST", "/commands", api.Caller, list[settings.CommandView], repeatable=True)
MODELS = Route("POST", "/models", api.Caller, list[settings.ModelView], repeatable=True)
READ_TRUST = Route("POST", "/trust/read", settings.Trusting, settings.Trust, repeatable=True)
WRITE_TRUST = Route("POST", "/trust/write", settings.Trusting, settings.Trust, repeatable=True)
REVOKE_TRUST = Route("POST", "/trust/revoke", settings.Trusting, settings.Trust, repeatable=True)
DOCTOR = Route("POST", "/doctor", api.Caller, list[settings.Finding], repeatable=True)

LOGIN = Route("POST", "/logins/start", logins.ServerAct, logins.LoginStarted, repeatable=True)
AWAIT_LOGIN = Route("POST", "/logins/wait", logins.ServerAct, api.Done, repeatable=True)
LOGOUT = Route("POST", "/logins/end", logins.ServerAct, api.Done, repeatable=True)

PROGRAM_TOOLS = Route("GET", "/programs/tools", queries.TokenQuery, programs.Offer)
ATTACH = Route("POST", "/programs/attach", programs.Attach, programs.Attached)
PRESENCE = Route("GET", "/programs/presence", queries.TokenQuery, programs.Absent)
RELAY = Route("POST", "/programs/call", programs.Relay, programs.Relayed)

ROUTES: list[Route[Any, Any]] = [x for x in list(globals().values()) if isinstance(x, Route)]
