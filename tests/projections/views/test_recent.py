from types import SimpleNamespace

from projections.views.recent import MAX_RECENT_TEAMS, MIN_TEAMS, fold_away

DAY = 24 * 3600


def agent(session, days_ago, state="idle"):
    return SimpleNamespace(session=str(session), updated_at=-days_ago * DAY, state=state)


def test_many_recent_agents_fold_to_the_newest():
    agents = [agent(n, n / 100) for n in range(200)]
    assert fold_away(agents, 0) == (agents[:MAX_RECENT_TEAMS], agents[MAX_RECENT_TEAMS:])


def test_old_agents_fold_but_for_a_few_and_a_team_at_work_stays_whole():
    old = [agent(n, 30 + n) for n in range(8)]
    team = [agent("team", 90), agent("team", 90, "asking")]
    shown, folded = fold_away(old + team, 0, keep={"7"})
    assert shown == [*old[:MIN_TEAMS], old[7], *team]
    assert folded == old[MIN_TEAMS:7]
