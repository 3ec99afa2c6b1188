"""The wording of orders, in Spanish and English.

Patterns see folded text, and a space in them stands for any gap. Each is tried at one position or
begins with a fixed word, and none nests repetitions, so reading takes linear time.
"""

import re
from dataclasses import dataclass

from canvas.orders.kinds import Verb
from canvas.orders.names import fold

MAX_NAME_CHARS = 64


@dataclass(frozen=True)
class Said:
    """A stretch of an order, as it was said and as patterns see it."""

    text: str
    folded: str

    @staticmethod
    def of(text: str) -> "Said":
        return Said(text, fold(text))

    def __getitem__(self, part: slice) -> "Said":
        return Said(self.text[part], self.folded[part])

    def after(self, pattern: re.Pattern[str]) -> "Said | None":
        """What follows the pattern, if this begins with it."""
        found = pattern.match(self.folded)
        return self[found.end() :] if found else None

    def skip(self, pattern: re.Pattern[str]) -> "Said":
        return self.after(pattern) or self


def _words(pattern: str) -> re.Pattern[str]:
    """Whole words, with the pauses before them and the gap after."""
    return re.compile(rf"[\s,:¿¡]*+(?:{pattern})(?![\w'’@-]|[./]\w)\s*+".replace(" ", r"[\s,]++"))


def _any(words: str) -> str:
    return "|".join(words.split())


WORD = re.compile(rf"[\s¿¡]*+@?(\w(?:[\w'’-]|[./](?=\w)){{0,{MAX_NAME_CHARS - 1}}}+)")
COMMA = re.compile(r"\s*+,")
PAUSE = re.compile(r"\s*+(?:[,:;]|[.!—-](?!\S))\s*+")
END = re.compile(r"[\s,.!?]*+(?:please|por favor|gracias|thanks|now|ahora)?[\s.!?]*+\Z")
LAST_WORD = re.compile(rf"(?:,\s*+@?|\s@)(\w[\w-]{{0,{MAX_NAME_CHARS - 1}}}+)[\s.!?]*+\Z")

FILLER = _words(
    "please|por favor|porfa|hey|hi|hello|oye|hola|ok|okay|vale|bueno|venga|a ver|so|well|now|ahora"
    "|and|y|then|also|first|next|luego|despues|primero|tambien|yes|si(?=,)|no(?=,)"
    "|pls|thanks|thank you|gracias|che|great|good|perfecto|alright"
    "|(?:can|could|would|will) you|puedes|podrias|podes"
)
ANSWERS = frozenset(
    re.findall(
        r"\w+",
        "yes yeah yep no nope ok okay sure fine go ahead for do it that allow approve approved "
        "accept deny reject always never please thanks thank you let them talk continue cancel "
        "si vale claro dale adelante de acuerdo hazlo permite permitir permitelo acepta acepto "
        "aprueba rechaza deniega siempre nunca por favor gracias dejar hablar continuar terminar",
    )
)
# Words that follow "tell" or "que" and are nobody's name.
NOT_A_NAME = _words(
    _any(
        "me us it its this that these those the a an my our your all some each every no not i we "
        "you there what why how which whether if when where to for about "
        "el la los las lo le les un una unos unas se te nos mi mis tu su este esta esto estos ese "
        "esa eso todo todos todas cada es son hay hace pasa tal que de en"
    )
)
# How tasks begin. It tells "Ana fix it" from "Ana broke it", and a task from a misheard name.
TASK_START = _words(
    _any(
        "add build change check clean commit create debug delete deploy document explain find fix "
        "finish implement improve install investigate list look merge move open push read refactor "
        "remove rename review run search show stop summarize test translate update upgrade write "
        "please pls porfa why what how where which talk speak "
        "abre actualiza agrega analiza anade arregla borra busca cambia comprueba corre corrige "
        "crea despliega documenta ejecuta elimina escribe explica habla haz implementa instala "
        "investiga lee limpia mejora mira mueve prueba quita refactoriza renombra resume revisa "
        "sube termina traduce vuelve puedes"
    )
    + "|(?:make|get) (?:the|a|it|sure)|(?:can|could) you|come back|por (?:favor|que)"
)

_TELL = (
    "d[ie]le|di|decile|decirle|digale|(?:pide|pedi|pedir|encarga|encargar|pregunta|preguntar"
    "|manda|mandar|ordena|avisa|asigna)(?:le)?|comentale|recuerdale|pasale"
)
TELL = _words(f"(?:{_TELL})(?: al?)?|dilea|tell|ask|remind|instruct")
# These also open sentences that address nobody: "get tests to pass".
MAYBE_TELL = _words(
    "(?:(?:quiero|necesito|haz|hace|deja|me gustaria) )?que|pon a|have|let|get|can|could"
    f"|i (?:want|need|would like)|i['’]d like|al?(?= [\\w-]+ (?:{_TELL}))"
    "|(?:give|assign|send)(?: this| it)?(?: to)?|dale a|(?:for|para)(?= [\\w-]+:)"
)
UNNAMED = _words("him|her|them|que|a el|ella")
HAND_TO = re.compile(r"\b(?:(?:give|assign|send|hand) (?:it|this) to|(?:da|pasa|asigna)selo a) ")
HAND = _words("assign|hand|delegate|(?:asigna|delega|encarga|pasa)(?:le|selo)?")
SHOULD = _words("should(?! not)|must(?! not)|needs to|has to|tiene que|debe|deberia")
CORRECTION = _words("(?:no|sorry|i mean|perdon|digo|mejor)(?: i mean| mejor)?(?: a)?")
THE_AGENT = _words("(?:(?:the|el|la) )?agente?|the|el|la")
THAT = _words(
    f"(?:(?:y )?(?:{_TELL}) )?(?:para )?que|(?:and )?(?:tell|ask|have) (?:him|her|them|it)(?: to)?"
    r"|to|that|a(?= \w{1,20}[aei]r\b)"
)
AND = _words("(?:and|y|e)(?: a)?")
ANYONE = _words(
    "(?:some|any)(?:one|body)(?: free)?|(?:an?|any|some)(?: free| idle| available)? agent"
    "|whoever is free|alguien(?: libre)?|cualquiera|quien (?:sea|pueda|este libre)"
    "|(?:un|algun|cualquier) agente(?: libre| disponible)?"
)
NEW = _words(
    "(?:(?:crea|crear|abre|lanza|create|open|start|spawn) )?(?:(?:un|an?) )?(?:(?:nuevo|new) )?"
    "agente?(?: nuevo)? (?:llamad[oa]|que se llame|called|named)|new agent|nuevo agente"
)
RECALL = _words(
    "(?:(?:trae|traer|traeme|llama|llamar)(?: de (?:vuelta|nuevo))?|recupera|recuperar|despierta"
    "|vuelve a (?:llamar|traer)|(?:quiero|necesito)(?= a )|haz volver"
    "|que (?:vuelva|regrese))(?: al?)?"
    "|(?:bring|call|get)(?: back)?|recall|wake(?: up)?"
)
BRING = _words("bring|recall|trae|llama a|recupera a")
BACK = _words("back(?: here| in)?|again|up|de (?:vuelta|nuevo)|otra vez")
HALT: dict[Verb, re.Pattern[str]] = {
    "cancel": _words("stop|cancel|interrupt|(?:para|deten|frena|cancela|interrumpe) al?"),
    "dismiss": _words("dismiss|(?:despide|despedi|despedir)(?: al?)?"),
}
TOLD_TO: dict[Verb, re.Pattern[str]] = {
    "recall": _words("(?:come )?back(?: here| in)?|vuelv[ae]|regres[ae]"),
    "cancel": _words("stop(?: working)?|par[ae]|detente|se detenga"),
}

LINE = _words(
    "(?:open|start) a (?:line|conversation) between"
    "|(?:abre|abrir) una (?:linea|conversacion) entre|connect|(?:conecta|conectar|comunica) a"
)
WITH = _words("and|with|to|y|e|con")
TALK_TO = _words(
    "(?:talk|speak|chat) (?:to|with)|(?:habl|convers|consult)(?:a|e|ar) con|se coordine con"
)
TALK_TOGETHER = _words("talk|speak|hablen|conversen")
ABOUT = re.compile(
    r"\b(?:(?:to talk )?about|regarding|to discuss|sobre|acerca del?"
    r"|para (?:hablar|que hablen) (?:de|sobre)|para)\b[\s,:]*+".replace(" ", r"\s++")
)
OF_TOPIC = re.compile(r"\bde\s++(?=l[oa]s?\b)")  # a project may follow too, so ABOUT goes first
OF_PROJECT = re.compile(r"@|[\s,]++(?:del?|en|from|in|of|on|at)\b(?:\s++(?:the|el)\b)?\s*+")
PROJECT = _words("project|proyecto")
