"""Orders about orq itself: stop, dismiss, undo and progress.

One rule reads them all. Take out the verb, the names and the words that say nothing. If nothing is
left, the order is sure. If something is, it may be a task, so the user is asked, with this first.
"""

import re
from typing import NamedTuple

from canvas.orders import words
from canvas.orders.kinds import Act, Verb
from canvas.orders.names import match, named_in
from canvas.orders.team import Team
from canvas.orders.words import Said

MAX_CONTROL_WORDS = 14  # in a longer order, the verb must be near its start or its end
MAX_WORDS_TO_EDGE = 5
_ELIDED = "0"  # stands for the middle of a long order: a word that is no name and no verb
_CLAUSE = re.compile(r"[^,;:.!?\n]+")
_POSSESSIVE = re.compile(r"['’]s$")
_WORD = re.compile(r"\w+(?:[-'’./]\w+)*")


class Control(NamedTuple):
    acts: list[Act]  # the likeliest first
    sure: bool


class _Rest(NamedTuple):
    """What an order holds beside its verb."""

    named: list[str]
    spared: list[str]  # "everyone but Ana"
    likely: list[str]  # a word may be one of these names
    everyone: bool
    other_words: bool


def control(said: Said, team: Team) -> Control | None:
    if len(spans := list(_WORD.finditer(said.folded))) > MAX_CONTROL_WORDS:
        start, end = spans[MAX_WORDS_TO_EDGE].end(), spans[-MAX_WORDS_TO_EDGE].start()
        named = " ".join(named_in(said.text, team.here))
        said = Said.of(f"{said.text[:start]} … {named} {_ELIDED} {said.text[end:]}")
    for verb, wording in words.CONTROLS.items():
        found = [each for each in wording.finditer(said.folded) if _is_verb(said, each, team)]
        if found:
            read = _control(verb, _rest(said, found, team), team)
            if read and verb == "dismiss" and all(each["whole"] for each in found):
                return read._replace(sure=False)  # "Ana, delete it"
            return read
    return None


def _is_verb(said: Said, found: re.Match[str], team: Team) -> bool:
    before = _WORD.findall(said.folded[: found.start()])
    if found[0] == "para":  # mostly "for"
        lead = all(w in words.EMPTY | words.EVERYONE or team.knows(w) for w in before)
        opens_clause = lead or said.folded[: found.start()].rstrip().endswith((",", ".", "!"))
        return opens_clause and not words.FOR.match(said.folded, found.end())
    if found["whole"]:  # a word that tasks use too, which counts only by itself or before a name
        clause = next(c for c in _CLAUSE.finditer(said.folded) if c.end() > found.start())
        rest = said[clause.start() : found.start()].text + said[found.end() : clause.end()].text
        following = _WORD.findall(said.folded[found.end() : clause.end()])[:1]
        alone = not _rest(Said.of(rest), [], team).other_words
        return alone or any(team.knows(_POSSESSIVE.sub("", word)) for word in following)
    return not (before and before[-1] in words.ARTICLES)  # "add a cancel button"


def _rest(said: Said, verbs: list[re.Match[str]], team: Team) -> _Rest:
    named, spared, likely = list[str](), list[str](), list[str]()
    everyone = other_words = sparing = False
    position = 0
    for word in _WORD.finditer(said.folded):
        if word.start() < position or any(v.start() <= word.start() < v.end() for v in verbs):
            continue
        bare = _POSSESSIVE.sub("", word[0])
        name = team.name(said[word.start() :], team.here)
        if name and name.match.same:
            position = len(said.text) - len(name.rest.text)
            (spared if sparing else named).extend(name.match.names)
            if not name.match.sure:
                likely += name.match.names
        elif team.knows(bare):
            named += match(bare, team.here, team.spoken).names
            other_words = True
        elif bare in words.EXCEPT:
            sparing = True
        elif bare in words.EVERYONE:
            everyone = True
        elif bare not in words.EMPTY:
            other_words = True
            if len(bare) > 2:
                likely += match(bare, team.here, team.spoken).names
    other_words = other_words or (sparing and not (spared and everyone))
    return _Rest(list(dict.fromkeys(named)), spared, likely, everyone, other_words)


def _control(verb: Verb, rest: _Rest, team: Team) -> Control | None:
    sure = not (rest.other_words or rest.likely)
    alike = [name for name in rest.named if name in rest.likely]
    certain = [name for name in rest.named if name not in alike]
    if alike:
        groups = [[*certain, name] for name in alike]
    elif certain:
        groups = [certain]
        if len(certain) > 1 and not sure:  # "stop Ana and give it to Bruno"
            groups += [[name] for name in certain]
        groups += [[*certain, name] for name in rest.likely]
    elif rest.everyone:
        groups = [[name for name in team.present if name not in rest.spared]] if rest.spared else []
    else:
        groups = [[name] for name in rest.likely]
    if verb == "undo":  # it changes files, so it is never sure
        names = rest.named or rest.likely or team.latest
        return Control([Act(verb, (name,)) for name in names], sure=False) if names else None
    if verb == "dismiss" and not (groups or rest.everyone):
        return Control([Act(verb, (name,)) for name in team.latest], sure=False)
    acts = [Act(verb, tuple(group)) for group in groups if group]
    if not acts or (not sure and verb != "dismiss"):
        acts.append(Act(verb))
    all_spared = groups == [[]]
    return Control(acts, sure and not all_spared)
