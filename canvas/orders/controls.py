"""Orders about orq itself: stop, dismiss, undo and progress.

One rule reads them all. Take out the verb, the names and the words that say nothing. If nothing is
left, the order is sure. If something is, it may be a task, so the user is asked, with this first.
A plain stop in a clause of its own is sure too, whatever reasons follow it.
"""

import re
from itertools import islice
from typing import NamedTuple

from canvas.orders import words
from canvas.orders.kinds import Act, Verb
from canvas.orders.names import fold, match, misspelt_in, named_in
from canvas.orders.team import Team
from canvas.orders.words import Said

MAX_CONTROL_WORDS = 14  # in a longer order, the verb must be near its start or its end
MAX_WORDS_TO_EDGE = 5
MAX_RUN_TOGETHER_WORDS = 5
MAX_VERBS_READ = 20  # each costs a pass over the order
MAX_OPENING_CLAUSES = 4
MAX_JOINT_CHARS = 20
_ELIDED = "0"  # stands for the middle of a long order: a word that is no name and no verb
_CLAUSE = re.compile(r"[^,;:.!?\n]+")
_NEW_CLAUSE = re.compile(r"(?:[,;:.!?\n]|\b(?:and|then|y|luego|please|just))\s*\Z")
# "Para Ana, el login"; "cancel, refund and void need tests".
_MAY_OPEN_A_TASK = re.compile(r"\bpara\s++(?!(?:a|ya|todo)\b)\w|^\s*+cancel\w*+\s*+$")
_STOP_IT_FROM = re.compile(r"stop\s++(?:the\s++)(?:[\w-]++\s++){1,3}?from\s++\w+ing\b")
_POSSESSIVE = re.compile(r"['’]s$")
_WORD = re.compile(r"\w+(?:[-'’./]\w+)*")


class Control(NamedTuple):
    acts: list[Act]  # the likeliest first
    sure: bool
    has_more: bool = False  # words follow that it does not use


class _Rest(NamedTuple):
    """What an order holds beside its verb."""

    named: list[str]
    spared: list[str]  # "everyone but Ana"
    likely: list[str]  # a word may be one of these names
    everyone: bool
    other_words: bool


def control(said: Said, team: Team) -> Control | None:
    said = _taken_apart(said, team)
    read = _read(said, team)
    if read and read.sure:
        return read
    return _stop_with_reasons(said, team) or _stop_after_reasons(said, team) or read


def _taken_apart(said: Said, team: Team) -> Said:
    """Speech runs a stop and its object together: "Parabruno", "Stopall", "Anapara"."""
    if len(said.text.split()) > MAX_RUN_TOGETHER_WORDS:
        return said

    def is_object(part: str) -> bool:
        return part in words.EVERYONE or part in ("ya", "now", "it") or team.knows(part)

    def split(found: re.Match[str]) -> str:
        word = fold(found[0])
        if len(word) >= words.MAX_NAME_CHARS:
            return found[0]
        for cut in range(2, len(word) - 1):
            head, tail = word[:cut], word[cut:]
            if words.PLAIN_STOP.fullmatch(tail) and is_object(head):
                return f"{head} {tail}"
            if words.PLAIN_STOP.fullmatch(head) and not team.knows(word):
                # The "a" before a name may be missing, or merge with a neighbour.
                for part in (tail, tail.removeprefix("a"), head[-1] + tail):
                    if part and is_object(part):
                        return f"{head} {part}"
                if team.spoken and misspelt_in(tail, team.here):
                    return f"{head} {tail}"
        return found[0]

    return Said.of(_WORD.sub(split, said.text))


def _stop_with_reasons(said: Said, team: Team) -> Control | None:
    """Bruno, stop, that is the wrong branch."""
    for clause in islice(_CLAUSE.finditer(said.folded), MAX_OPENING_CLAUSES):
        opening, reasons = said[: clause.end()], said[clause.end() + 1 :]
        if not any(map(words.PLAIN_STOP.fullmatch, _WORD.findall(clause[0]))):
            continue
        if _MAY_OPEN_A_TASK.search(clause[0]) or said.text.startswith(":", clause.end()):
            return None
        read = _read(opening, team)
        if not (read and read.sure and read.acts[0].verb == "cancel"):
            return None
        others = {*named_in(reasons.text, team.here), *misspelt_in(reasons.text, team.here)}
        narrows = words.EXCEPT | words.EVERYONE
        if others - set(read.acts[0].agents) or reasons.after(words.LATER):
            return None
        if narrows.intersection(_WORD.findall(reasons.folded)[:2]):
            return None
        return read._replace(has_more=True)
    return None


def _stop_after_reasons(said: Said, team: Team) -> Control | None:
    """Ana is in the wrong folder, stop her."""
    clauses = [said[each.start() : each.end()] for each in _CLAUSE.finditer(said.folded)]
    *before, last = clauses or [said]
    if not (before and any(map(words.PLAIN_STOP.fullmatch, _WORD.findall(last.folded)))):
        return None
    reasons = said[: said.text.rindex(last.text)]
    named = named_in(reasons.text, team.here)
    is_plan = words.CONDITION.search(reasons.folded) or any(
        clause.skip(words.FILLER).after(words.TASK_START) for clause in before
    )
    if is_plan or len(named) != 1 or named[0] not in team.busy:
        return None
    read = _read(last, team)
    if not (read and read.sure) or words.EVERYONE.intersection(_WORD.findall(last.folded)):
        return None
    act = Act("cancel", tuple(named))
    if read.acts[0] not in (act, Act("cancel")):
        return None
    return Control([act], sure=True, has_more=True)


def is_part_of_a_task(said: Said, team: Team) -> bool:
    """Whether the verb is about the code: "add undo support", "make the retry loop stop"."""
    said = said.skip(words.FILLER)
    found = [each for wording in words.CONTROLS.values() for each in wording.finditer(said.folded)]
    if said.after(_STOP_IT_FROM):
        return len(found) == 1
    if not said.after(words.TASK_START) or len(found) > MAX_VERBS_READ:
        return False
    for verb in found:
        if not _is_verb(said, verb, team):
            continue
        first, *between = _WORD.findall(said.folded[: verb.start()]) or [""]
        is_noun = first and not between and first not in words.EMPTY | {"try"}
        opens_clause = _NEW_CLAUSE.search(said.folded[: verb.start()][-MAX_JOINT_CHARS:])
        if opens_clause or not (is_noun or set(between) - words.EMPTY):
            return False
    return True


def _read(said: Said, team: Team) -> Control | None:
    if len(spans := list(_WORD.finditer(said.folded))) > MAX_CONTROL_WORDS:
        start, end = spans[MAX_WORDS_TO_EDGE].end(), spans[-MAX_WORDS_TO_EDGE].start()
        named = " ".join(named_in(said.text, team.here))
        said = Said.of(f"{said.text[:start]} … {named} {_ELIDED} {said.text[end:]}")
    for verb, wording in words.CONTROLS.items():
        found = [each for each in wording.finditer(said.folded) if _is_verb(said, each, team)]
        if found:
            read = _control(verb, _rest(said, found, team, verb), team)
            if read and verb == "progress" and _asks_after_one(said, found[0], team):
                return read._replace(sure=True)
            if read and verb != "progress" and len(read.acts[0].agents) > 1:
                read = _objects_first(read, said, found, team)
            if read and verb == "dismiss" and all(each["whole"] for each in found):
                # "Remove Ana" is sure, and "Ana, remove it" is not.
                has_object = named_in(said.text[found[0].end() :], team.here)
                addressed = named_in(said.text[: found[0].start()], team.here)
                if addressed or not has_object or found[0][0].startswith(("go", "leave")):
                    return read._replace(sure=False)
            return read
    return None


def _asks_after_one(said: Said, verb: re.Match[str], team: Team) -> bool:
    """ "How is Ana doing with the tests?" A look at progress harms nothing."""
    opens = not _WORD.search(said.folded[: verb.start()])
    is_question = said.text.endswith("?") and len(_CLAUSE.findall(said.folded)) == 1
    return opens and is_question and len(named_in(said.text, team.here)) == 1


def _objects_first(read: Control, said: Said, verbs: list[re.Match[str]], team: Team) -> Control:
    """Not every name is the verb's: "Ana, stop Bruno", "stop Ana, Bruno can go on"."""
    objects: list[str] = []
    for verb in verbs:
        if words.NEGATION.search(said.folded[: verb.start()][-MAX_JOINT_CHARS:]):
            continue
        first, *others = said.text[verb.end() :].split(",")
        objects += named_in(first, team.here)
        for clause in others:
            if not objects or _rest(Said.of(clause), [], team).other_words:
                break
            objects += named_in(clause, team.here)
    act = read.acts[0]
    meant = tuple(name for name in act.agents if name in objects)
    repeats = len(verbs) > 1 and read.sure  # "Ana stop, Bruno stop"
    if not meant or meant == act.agents or repeats or words.TOO.search(said.folded):
        return read
    return Control([Act(act.verb, meant), *read.acts], sure=False)


def _is_verb(said: Said, found: re.Match[str], team: Team) -> bool:
    before = _WORD.findall(said.folded[: found.start()])
    if found[0] == "para":  # mostly "for"
        lead = all(w in words.EMPTY | words.EVERYONE or team.knows(w) for w in before)
        opens_clause = lead or said.folded[: found.start()].rstrip().endswith((",", ".", "!"))
        return opens_clause and not words.FOR.match(said.folded, found.end())
    if found["whole"]:  # a word that tasks use too, which counts only by itself or before a name
        clause = next(c for c in _CLAUSE.finditer(said.folded) if c.end() > found.start())
        rest = said[clause.start() : found.start()].text + said[found.end() : clause.end()].text
        rest = " ".join(word for word in rest.split() if fold(word) != found[0])  # "wait wait"
        following = _WORD.findall(said.folded[found.end() : clause.end()])[:1]
        alone = not _rest(Said.of(rest), [], team).other_words
        if words.EVERYONE.intersection(following) and found[0] in ("kill", "mata", "end"):
            return True
        return alone or any(team.knows(_POSSESSIVE.sub("", word)) for word in following)
    return not (before and before[-1] in words.ARTICLES)  # "add a cancel button"


def _rest(said: Said, verbs: list[re.Match[str]], team: Team, verb: Verb | None = None) -> _Rest:
    empty = words.EMPTY | words.LAST_WORK if verb == "undo" else words.EMPTY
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
            other_words = other_words or verb in (None, "dismiss")  # "delete Ana's work"
        elif bare in words.EXCEPT:
            sparing = True
        elif bare in words.EVERYONE:
            everyone = True
        elif bare not in empty:
            other_words = True
            as_said = said.text[word.start() : word.end()]
            stands_out = (as_said.istitle() and word.start()) or len(said.text.split()) <= 3
            is_close = misspelt_in(bare, team.here) or named_in(bare, team.here)
            if len(bare) > 2 and (stands_out or is_close):
                likely += match(bare, team.here, team.spoken).names
    other_words = other_words or (sparing and not (spared and everyone))
    return _Rest(list(dict.fromkeys(named)), spared, likely, everyone, other_words)


def _control(verb: Verb, rest: _Rest, team: Team) -> Control | None:
    sure = not (rest.other_words or rest.likely)
    if verb == "cancel":
        rest = rest._replace(likely=[n for n in rest.likely if n in team.present + rest.named])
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
        everyone = team.busy if verb == "cancel" else team.present
        groups = [[name for name in everyone if name not in rest.spared]] if rest.spared else []
    else:
        groups = [[name] for name in rest.likely]
    if verb == "undo":  # it changes files, so whose they are is never guessed
        sure = sure and len(rest.named) == 1 and not rest.everyone
        names = rest.named or rest.likely or team.latest
        return Control([Act(verb, (name,)) for name in names], sure) if names else None
    if verb == "dismiss" and not (groups or rest.everyone):
        return Control([Act(verb, (name,)) for name in team.latest], sure=False)
    acts = [Act(verb, tuple(group)) for group in groups if group]
    if not acts or (not sure and verb != "dismiss"):
        acts.append(Act(verb))
    all_spared = groups == [[]]
    return Control(acts, sure and not all_spared)
