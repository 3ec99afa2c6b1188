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


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


WORD = re.compile(rf"[\s¿¡]*+@?(\w(?>(?:[\w'’-]|[./](?=\w)){{0,{MAX_NAME_CHARS - 1}}}))")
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
ANSWERS = _set(
    "yes yeah yep no nope ok okay sure fine go ahead for do it that allow approve approved "
    "accept deny reject always never please thanks thank you let them talk continue cancel "
    "si vale claro dale adelante de acuerdo hazlo permite permitir permitelo acepta acepto "
    "aprueba rechaza deniega siempre nunca por favor gracias dejar hablar continuar terminar"
)
# Words that follow "tell" or "que" and are nobody's name.
NOT_A_NAME = _words(
    _any(
        "me us it its this that these those the a an my our your all some each every no not i we "
        "you there what why how which whether if when where to for about "
        "el la los las lo le les un una unos unas se te nos mi mis tu su este esta esto estos ese "
        "esa eso todo todos todas cada nadie nobody es son hay hace pasa tal que de en"
    )
)
# How tasks begin. It tells "Ana fix it" from "Ana broke it", and a task from a misheard name.
TASK_START = _words(
    _any(
        "add build change check clean commit create debug delete deploy document explain find fix "
        "finish implement improve install investigate list look merge move open push read refactor "
        "remove rename review run search show stop summarize test translate update upgrade write "
        "bump format lint rebase continue try retry keep take handle sigue continua encargate "
        "please pls porfa why what how where which talk speak "
        "abre actualiza agrega analiza anade arregla borra busca cambia comprueba corre corrige "
        "crea despliega documenta ejecuta elimina escribe explica habla haz implementa instala "
        "investiga lee limpia mejora mira mueve prueba quita refactoriza renombra resume revisa "
        "sube termina traduce vuelve puedes"
    )
    + "|(?:make|get) (?:the|a|it|sure)|(?:can|could) you|come back|por (?:favor|que)"
    + "|carry on|go (?:on|ahead)|proceed|rerun|redo|prosigue|reanuda|repite"
    + r"|\w{3,20}(?:ize|ify|ate|iza|ifica|ura)(?= \w)"  # endings that make a verb
)
# After a name, these tell of the agent and ask nothing of it: "Ana broke it", "Ana está lenta".
TELLS_OF = re.compile(
    r"\s*+(?:\w+(?:ed|ing|ly|[^s]s|[óí]|n['’]t|aba)|broke|made|did|wrote|said|left|got|went|took|ran"
    r"|found|had|will|would|can|could|might|should|must|never|still|or|with|from|in|at"
    r"|hizo|dijo|puso|ha|va|tiene|lleva|parece|dice|necesita|sigue|nunca|con|o)\b",
    re.IGNORECASE,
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
HAND_OVER = re.compile(
    r"(?:give|assign|hand|delegate|(?:asigna|delega|encarga|pasa)(?:le)?|dale)\s++"
    r"(?P<task>(?:the|el|l[oa]s?)\s[^,;\n]{1,200}?)\s++(?:to|al?)\s++(?P<who>[\w-]++)[\s.!]*+\Z"
)
HAND = _words("assign|hand|delegate|(?:asigna|delega|encarga|pasa)(?:le|selo)?")
SHOULD = _words("should(?! not)|must(?! not)|needs to|has to|tiene que|debe|deberia")
CORRECTION = _words("(?:no|sorry|i mean|perdon|digo|mejor)(?: i mean| mejor)?(?: a)?")
THE_AGENT = _words("(?:(?:the|el|la) )?agente?|the|el|la")
THAT = _words(
    f"(?:(?:y )?(?:{_TELL}) )?(?:para )?que|(?:and )?(?:tell|ask|have) (?:him|her|them|it)(?: to)?"
    r"|to|that|(?:a|para)(?= \w{1,20}[aei]r\b)"
)
AND = _words("(?:and|y|e)(?: a)?")
ANYONE = _words(
    "(?:some|any)(?:one|body)(?: free)?|(?:an?|any|some)(?: free| idle| available)? agent"
    "|whoever is free|alguien(?: libre)?|cualquiera|quien (?:sea|pueda|este libre)"
    "|(?:un|algun|cualquier) agente(?: libre| disponible)?"
)
_NEW_AGENT = (
    "(?:(?:create|open|start|spawn|launch|add|hire|make|get|spin up|set up|i need|i want|crea|crear"
    "|creame|abre|lanza|anade|agrega|contrata|necesito"
    "|quiero) (?:me )?(?:(?:una?|an?|al|el) )?(?:(?:nuevo|new|fresh|otro"
    "|another) )?|(?:(?:una?|an?) )?(?:nuev[oa]|new|otr[oa]|another) )agente?(?: nuevo| mas)?"
)
NEW = _words(
    f"(?:{_NEW_AGENT}|(?:(?:una?|an?) )?agente?(?: nuevo)?) "
    "(?:llamad[oa]|que se llame|(?:de|con(?: el)?) nombre(?: de)?|called|named|with the name"
    "|(?:and )?(?:call|name) (?:it|him|her)|(?:y )?(?:llamal[oae]|ponle))|new agent|nuevo agente"
    r"|(?:create|crea(?: al| el)?) agente?(?= (?!nuevo)\w+ (?:to|para|que)\b)"
)
NEW_UNNAMED = _words(_NEW_AGENT)
# With no word "agent", the name may be a class's: "create Nora", "spawn a worker named Zed".
MAYBE_NEW = _words(
    "(?:create|spawn|hire|add|crea|contrata|anade)(?: a)?"
    r"(?: (?:\w+ ){0,3}(?:called|named|llamad[oa]))?"
)
JOINS_TEAM = _words("to the team|al equipo")
# All that is left is a name, quoted or of two words.
ONLY_A_NAME = re.compile(r"""[\s:]*+["'“«`]?(\w[\w-]*+(?: \w[\w-]*+)?)["'”»`]?[\s.!?]*+\Z""")
PURPOSE = _words("and (?:have|tell|ask) (?:it|him|her)(?: to)?|who|for|para(?! que)|and|y")
RECALL = _words(
    "(?:(?:trae|traer|traeme|llama|llamar)(?: de (?:vuelta|nuevo))?|recupera|recuperar|despierta"
    "|vuelve a (?:llamar|traer)|(?:quiero|necesito)(?= a )|haz volver"
    "|que (?:vuelva|regrese))(?: al?)?"
    "|(?:bring|call|get)(?: back)?|recall|wake(?: up)?"
)
BRING = _words("bring|recall|trae|llama a|recupera a")
BACK = _words("back(?: in)?(?: here)?|again|up|de (?:vuelta|nuevo)|otra vez")
COME_BACK = _words("(?:come )?back(?: here| in)?|vuelv[ae]|regres[ae]")


def _anywhere(pattern: str, whole: str) -> re.Pattern[str]:
    """`whole` has the words that tasks use too."""
    either = f"(?:{pattern})|(?P<whole>{whole})".replace(" ", r"\s++")
    return re.compile(rf"(?<![\w'’`./-])(?:{either})(?![\w'’`(-]|[./]\w)")


CONTROLS: dict[Verb, re.Pattern[str]] = {
    "cancel": _anywhere(
        "sto+p+|stpo|sotp|halt|cancel|abort|interrupt|pause|freeze|cease|enough|stand down"
        "|hold (?:on|up|it)"
        "|(?:knock|cut|call) (?:it|that) (?:off|out)|call off|pull the plug|hands off|stand by"
        "|never mind|nevermind"
        "|par(?:a|en?|ad|ar|ate|ense|a(?:lo|la|los|las|le))|det(?:en|ene|ener|ened|enga|engan)"
        "(?:te|se|lo|la|los)?|(?:cancel|abort|fren|paus)(?:a|ar|e|en|ad)(?:lo|la)?"
        "|interrump(?:e|ir|an?)|basta|quiet[oa]s?|no siga[sn]?|dej(?:a|e|en|ad) de"
        "|ya no(?! necesit)",
        whole="kill|quit|wait|hold|drop|whoa|end|terminate|shut|break|forget|leave(?= it| that)"
        "|alto|esper(?:a|en?|ad)"
        "|dej(?:a|e|en|ad)(?:lo)?|cort(?:a|en?)(?:lo|la)?|mata|suficiente|olvidalo",
    ),
    "dismiss": _anywhere(
        "dismiss(?:ed)?|despid(?:e|an?)(?:l[oa]s?)?|despedir?|despedid[oa]s?"
        "|you(?:['’]re| are) fired"
        "|(?:can (?:go|leave)(?: home)?|let(?= [\\w-]++ go[.!]?$)|irte|irse|vete|retirarte)"
        "(?! (?!now|ya|[\\w-]++ go)\\w)",
        whole="fired?|get rid of|remove|delete|close|retire|let go"
        "|send(?= [\\w-]++(?:(?:,| and) [\\w-]++){0,4} (?:home|away|packing))|send away"
        "|(?:go|leave)(?: home| away)?"
        "|echa|quita|elimina|cierra|retira(?:te)?|se vaya"
        "|(?:don['’]?t|do not|no longer) need|(?:ya )?no necesit(?:o|amos)",
    ),
    "undo": _anywhere(
        "undo|revert|roll back|rollback|roll (?:it|that) back|take (?:it|that) back"
        "|desha(?:z|cer|ce|ga)(?:lo)?|revi?ert(?:e|ir|a)(?:lo)?|(?:marcha|vuelve) atras",
        whole="take back",
    ),
    "progress": _anywhere(
        "how(?:['’]s| is| are) (?:it|things|we|everyone|everything)(?: going| doing)?"
        "|como va(?:mos|n|is)?|que tal va(?:mos|n)?|que estan? haciendo|where are we",
        whole="(?:how far along|how|what|who)(?:['’]s| is| are)"
        "(?=(?: [\\w-]++){0,2}? (?:going|doing|up to|working))|how far along"
        "|(?:what(?:['’]s| is) the |any |(?:show|dame|muestra)(?:me| me)? (?:the |el )?)?"
        "(?:status|progress|updates?\\?|news)"
        "(?: report| update)?"
        "|(?:is|are|has)(?= [\\w-]++ (?:done|finished))|done(?= yet|\\?)|finished(?= yet|\\?)"
        "|who(?:['’]s| is) (?:working|busy|free|idle)|estado|progreso|novedades|que hacen?"
        "|(?:ha )?termina?d?o(?=[^?]{0,30}\\?)|quien esta (?:libre|trabajando)"
        "|en que (?:anda|esta)n?",
    ),
}
# Words that add nothing to such an order.
EMPTY = _set(
    "please pls now right immediately just ok okay hey hi oh no so and also too both to the "
    "that this it its a an of on for up down off there here thanks thank you your can could "
    "would will i we want need tell ask make have get is are what whatever you're youre she he "
    "they doing going working work running task tasks job request current currently "
    "agent agents yet home away packing emergency "
    "should must at once sec second moment minute guys done finished me give "
    "por favor porfa ya ahora ahorita mismo inmediatamente oye eh vale bueno y e al el la los "
    "las lo le se que de del un una eso esto ahi tu su dile diles di pide pidele haz quiero "
    "necesito puedes esta estas estan haciendo trabajar trabajo tarea tareas agente agentes "
    "momento segundo gracias vez tambien them her him needs anymore whoa jobs hacer marcha en"
)
EVERYONE = _set("all everyone everybody everything every team whole todo todos todas mundo equipo")
# In an undo, these only say what an undo takes back anyway.
LAST_WORK = _set(
    "last latest change changes edit edits did made ultimo ultimos ultima cambio cambios hizo "
    "hiciste acaba acabas tus sus"
)
# Verbs that are never a way to get attention, as "wait" and "hold on" are.
PLAIN_STOP = re.compile("stop|halt|abort|cancel(?:a|en)?|par(?:a|en|ad)|deten(?:te|gan)?|basta")
NEGATION = re.compile(r"\b(?:not|no|never|don['’]?t)\s++\Z")
TOO = re.compile(r"\b(?:too|also|well|tambien)\b")
# With few other words, these name no work: "back off", "don't touch anything", "suelta eso".
VAGUE = re.compile(r"\b(?:off|down|a break|a rest|anything|nothing|anymore|nada|eso|descans\w+)\b")
# No task opens so. They end the verb before a name: "get Ana out of here", "manda a Ana a casa".
WHITHER = _words(
    r"away|out|off|home|on (?:his|her|its|their)|fuera|de (?:vacaciones|vuelta)|al?(?! \w*[aei]r\b)"
)
# Nor so: "that will be all", "you're done".
REMARK = _words(r"(?:that|you|we|i)(?:['’]\w+)?|eso|ya|hemos|has")
OWN_WORK = re.compile(r"\b(?:changes?|edits?|you|your|cambios?|que)\b")
CONDITION = re.compile(r"\b(?:when|if|after|once|unless|until|then|cuando|si|despues|luego)\b")
LATER = _words("when|if|after|once|before|unless|until|but|not|cuando|si|despues|antes|pero|no")
EXCEPT = _set("except but menos excepto salvo")
ARTICLES = _set("a an the un una el la de del")
FOR = re.compile(r"\s++(?:[\w-]++\s*+:|que\b|\w*[aei]r\b)")  # "para Ana: …", "para que…"
# An order that has one of these may be about the team, and not about the code.
ABOUT_ORQ = re.compile(
    r"(?<![\w./-])(?:(?<!user )agente?s?|everyone|everybody|orq|nobody|nadie"
    r"|(?:team|equipo)"
    r"|colleague|colega|(?:someone|somebody) new|alguien nuevo"
    r"|so far|how far|how much longer|way they were|cuanto (?:falta|queda)|hasta ahora"
    r"|como estaban?"
    r"|(?<!can )(?<!could )(?<!should )(?:we|they)(?=[^?]{0,40}\?)|todos(?! l[oa]s))(?![\w/-]|\.\w)"
)
# "Bump the version": a word and then an article are a verb and its object.
VERB_AND_OBJECT = re.compile(
    r"\w++\s++(?:up\s++|out\s++)?(?:the|an?|all|our|every|some|el|l[oa]s?|una?|un[oa]s)\s++\w"
)
VERB_AND_ARTICLE = re.compile(r"\w++\s++(?:the|el|l[oa]s?)\s++")
NEXT_CLAUSE = re.compile(
    r"(?:[,;.]|\b(?:and|but|or|then|while|y|e|o|pero|mientras)\b)\s++"
    r"(?=(?:(?:a|que|tell|ask|have|dile)\s++){0,2}([\w-]++(?:\s++\w++)?))"
)

LINE = _words(
    "(?:open|start) a (?:line|conversation) between"
    "|(?:abre|abrir) una (?:linea|conversacion) entre|connect|(?:conecta|conectar|comunica) a"
)
WITH = _words("and|with|to|y|e|con")
TALK_TO = _words(
    "(?:talk|speak|chat) (?:to|with)|(?:habl|convers|consult)(?:a|e|ar) con|se coordine con"
    "|coordinate with"
)
ASK = _words("ask|(?:preguntale|pregunta|pregunte) a")
TALK_TOGETHER = _words("talk|speak|hablen|conversen")
ABOUT = re.compile(
    r"\b(?:(?:to talk )?about|regarding|to discuss|sobre|acerca del?"
    r"|para (?:hablar|que hablen) (?:de|sobre)|para)\b[\s,:]*+".replace(" ", r"\s++")
)
# A project may follow too, so ABOUT goes first.
OF_TOPIC = re.compile(r"\b(?:de|on)\s++(?=(?:l[oa]s?|the)\b)")
OF_PROJECT = re.compile(r"@|[\s,]++(?:del?|en|from|in|of|on|at)\b(?:\s++(?:the|el)\b)?\s*+")
PROJECT = _words("project|proyecto")
