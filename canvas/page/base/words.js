// Every word of the page, in English and Spanish. The browser's language chooses.

export const language =
  navigator.languages.map((tag) => tag.slice(0, 2)).find((code) => ["en", "es"].includes(code)) ??
  "en";

/** The words for `key`, with each `{0}`, `{1}`… replaced by a value. */
export function t(key, ...values) {
  const words = WORDS[key]?.[language === "es" ? 1 : 0] ?? key;
  return words.replace(/\{(\d)\}/g, (_, index) => values[index]);
}

const money = (dollars) => `$${dollars.toFixed(dollars > 0 && dollars < 0.01 ? 4 : 2)}`;

export function cost({ dollars = 0, unpriced_tokens: unpriced = 0 }) {
  if (!unpriced) return money(dollars);
  return dollars ? t("partlyUnknown", money(dollars)) : t("priceUnknown");
}

export const listed = (names) => new Intl.ListFormat(language).format(names);

const WORDS = {
  priceUnknown: ["price unknown", "precio desconocido"],
  partlyUnknown: ["{0} + unknown", "{0} + desconocido"],
  canvas: ["Canvas", "Canvas"],
  projects: ["Switch project", "Cambiar de proyecto"],
  agents: ["Agents", "Agentes"],
  dismissedAgents: ["Dismissed", "Despedidos"],
  olderAgents: ["Older", "Anteriores"],
  askedElsewhere: ["{0} to answer in other projects", "{0} por responder en otros proyectos"],
  noAgents: ["No agents here yet", "Aún no hay agentes"],
  noAgentsHint: [
    "Type or say what you want done, and an agent will take it.",
    "Escribe o di lo que quieres, y un agente se encargará.",
  ],
  countWorking: ["{0} working", "{0} trabajando"],
  countAsking: ["{0} to answer", "{0} por responder"],
  zoomIn: ["Zoom in", "Acercar"],
  zoomOut: ["Zoom out", "Alejar"],
  zoomReset: ["Actual size", "Tamaño real"],
  fit: ["Show everything", "Ver todo"],
  tidy: ["Arrange panels", "Ordenar paneles"],

  "state.idle": ["idle", "libre"],
  "state.working": ["working", "trabajando"],
  "state.waiting": ["waiting", "esperando"],
  "state.asking": ["asking", "preguntando"],
  "state.retrying": ["retrying", "reintentando"],
  "state.dismissed": ["dismissed", "despedido"],
  "state.damaged": ["damaged", "dañado"],
  "state.done": ["done", "terminado"],
  "state.failed": ["failed", "falló"],
  "state.limit": ["hit a limit", "llegó al límite"],
  "state.cancelled": ["cancelled", "cancelado"],
  thinking: ["thinking", "pensando"],
  compacting: ["compacting", "compactando"],
  stopping: ["stopping", "deteniéndose"],
  queued: ["{0} queued", "{0} en cola"],
  broughtBy: ["from {0}", "de {0}"],
  noTask: ["No task yet", "Sin tarea"],
  message: ["Message {0}", "Escribe a {0}"],
  commands: [
    "{0} is not a command here. /clear gives the agent an empty memory.",
    "{0} no es un comando aquí. /clear vacía la memoria del agente.",
  ],
  conversation: ["Conversation of {0}", "Conversación de {0}"],
  shell: ["Shell in the folder of {0}", "Shell en la carpeta de {0}"],
  stop: ["Stop {0}", "Detener a {0}"],
  dismiss: ["Dismiss {0}", "Despedir a {0}"],
  recall: ["Recall", "Recuperar"],
  recallAgent: ["Recall {0}", "Recuperar a {0}"],
  dismissThese: ["Dismiss {0}?", "¿Despedir a {0}?"],
  dismissYes: ["Dismiss", "Despedir"],
  workEnds: ["This stops the work of {0}.", "Esto detiene el trabajo de {0}."],
  memoryKept: [
    "Their memory is kept, and Undo brings them back.",
    "Conservan su memoria, y Deshacer los trae de vuelta.",
  ],
  dismissed: ["Dismissed {0}.", "Se ha despedido a {0}."],
  stopped: ["Stopped {0}.", "Se ha detenido a {0}."],
  nobodyAtWork: ["There was no work to stop.", "No había trabajo que detener."],
  undo: ["Undo", "Deshacer"],
  sendAgain: ["Send again", "Reenviar"],
  undone: ["Undid the changes of {0}: {1}", "Cambios de {0} deshechos: {1}"],
  redone: ["Put back the changes of {0}: {1}", "Cambios de {0} repuestos: {1}"],
  earlier: ["Show earlier", "Ver lo anterior"],
  inQueue: ["queued", "en cola"],
  thought: ["Thinking", "Razonamiento"],
  woken: ["Results from colleagues: {0}", "Resultados de colegas: {0}"],
  copy: ["Copy", "Copiar"],
  diff: ["changes", "cambios"],
  output: ["output", "salida"],
  shellTaken: ["Another tab took the shell of {0}.", "Otra pestaña ha tomado el shell de {0}."],
  keysGoNowhere: [
    "What you were typing in has closed, so keys do nothing. Click, or press Esc.",
    "Lo que usabas se ha cerrado, y las teclas no hacen nada. Haz clic o pulsa Esc.",
  ],
  line: [
    "Line with {0} in {1} about “{2}”: {3} of {4} messages spent",
    "Línea con {0} en {1} sobre «{2}»: {3} de {4} mensajes gastados",
  ],

  subagent: ["Subagent of {0}", "Subagente de {0}"],
  close: ["Close", "Cerrar"],
  unread: ["Names files that it never opened: {0}", "Nombra archivos que no abrió: {0}"],
  subagents: ["Subagents", "Subagentes"],
  showSubagents: ["Show subagents on the canvas", "Mostrar subagentes en el canvas"],
  showSubagentsHint: [
    "Up to three panels at a time. Hidden subagents work the same.",
    "Hasta tres paneles a la vez. Ocultos, trabajan igual.",
  ],

  questions: ["Questions", "Preguntas"],
  "ask.permission": ["{0} asks for permission", "{0} pide permiso"],
  "ask.question": ["{0} has a question", "{0} tiene una pregunta"],
  yourAnswer: ["Your answer", "Tu respuesta"],
  answer: ["Answer", "Responder"],
  "ask.line": ["{0} wants to talk to {1}", "{0} quiere hablar con {1}"],
  "ask.balance": ["{0} needs more messages with {1}", "{0} necesita más mensajes con {1}"],
  "guard.secret": ["It touches a file that holds secrets.", "Toca un archivo con secretos."],
  "guard.network": ["It needs the network.", "Necesita la red."],
  "guard.program": ["It starts an outside program.", "Inicia un programa externo."],
  "guard.discard": ["It can discard work.", "Puede descartar trabajo."],
  "guard.unsandboxed": ["There is no OS sandbox here.", "Aquí no hay sandbox del sistema."],
  "guard.outside": ["It runs outside the sandbox.", "Se ejecuta fuera del sandbox."],
  "guard.unkept": ["Undo does not cover that folder.", "Deshacer no cubre esa carpeta."],
  "yes.permission": ["Allow", "Permitir"],
  "no.permission": ["Deny", "Denegar"],
  "yes.line": ["Let them talk", "Dejar hablar"],
  "no.line": ["No", "No"],
  "yes.balance": ["Let them continue", "Dejar continuar"],
  "no.balance": ["End", "Terminar"],
  topic: ["Topic", "Tema"],
  balance: ["Balance", "Saldo"],
  messages: ["{0} messages", "{0} mensajes"],
  missing: ["Still missing", "Falta"],
  always: ["Always", "Siempre"],
  alwaysSaves: ["“Always” saves", "«Siempre» guarda"],
  why: ["Add a note for the agent", "Añade una nota para el agente"],
  goTo: ["Go to {0}", "Ir a {0}"],

  order: ["Command bar", "Barra de órdenes"],
  orderHint: [
    "Say who does what: “Ana, fix the failing test”",
    "Di quién hace qué: «Ana, arregla el test que falla»",
  ],
  send: ["Send", "Enviar"],
  sendNow: ["Send now", "Enviar ya"],
  edit: ["Edit", "Editar"],
  cancel: ["Cancel", "Cancelar"],
  heard: ["Heard", "He oído"],
  typed: ["Order", "Orden"],
  which: ["Which one do you mean?", "¿Qué quieres decir?"],
  confirm: ["Is this what you mean?", "¿Es esto lo que quieres?"],
  anyFree: ["Any free agent", "Cualquier agente libre"],
  newAgent: ["New agent", "Agente nuevo"],
  newNamed: ["{0} (new)", "{0} (nuevo)"],
  everyone: ["everyone", "todos"],
  otherReading: ["Not that", "Eso no"],
  orderWaits: ["An unsent order waits in {0}.", "Hay una orden sin enviar en {0}."],
  "act.recall": ["Recall {0}", "Recuperar a {0}"],
  "act.cancel": ["Stop {0}", "Detener a {0}"],
  "act.dismiss": ["Dismiss {0}", "Despedir a {0}"],
  "act.undo": ["Undo the last request of {0}", "Deshacer el último pedido de {0}"],
  "act.progress": ["Progress of {0}", "Progreso de {0}"],
  "effect.recall": ["with its conversation", "con su conversación"],
  "effect.cancel": ["what is running and what is queued", "lo que está en marcha y en cola"],
  "effect.dismiss": ["and the colleagues that it opened", "y a los colegas que abrió"],
  "effect.undo": ["its files go back to how they were", "sus archivos vuelven a como estaban"],
  "effect.progress": ["shown here; nothing is sent", "se muestra aquí; no se envía nada"],
  sent: ["Sent to {0}.", "Enviado a {0}."],
  created: ["{0} was created, and has the task.", "Se ha creado a {0}, que ya tiene la tarea."],
  "unclear.empty": ["There is no order in that.", "Eso no contiene ninguna orden."],
  "unclear.too_long": [
    "That is too long for an order. Paste it in the agent's panel.",
    "Es demasiado largo para una orden. Pégalo en el panel del agente.",
  ],
  "unclear.answer": [
    "An order never answers a question. Use the buttons on its card.",
    "Una orden nunca responde a una pregunta. Usa los botones de su tarjeta.",
  ],
  "unclear.no_task": ["Say what the agent should do.", "Di qué debe hacer el agente."],
  "unclear.no_topic": ["Say what they should talk about.", "Di de qué deben hablar."],
  "unclear.unknown_agent": ["No agent has that name.", "Ningún agente se llama así."],
  "unclear.unknown_project": ["No project has that name.", "Ningún proyecto se llama así."],
  "unclear.same_project": [
    "A line joins agents of two projects.",
    "Una línea une agentes de dos proyectos.",
  ],
  "unclear.other_project": [
    "That agent works in another project. Switch to it first.",
    "Ese agente trabaja en otro proyecto. Cambia primero a ese proyecto.",
  ],

  "speech.no_extra": [
    "Speech needs orq's “voice” extra. Install it, or type the order.",
    "La voz necesita el extra «voice» de orq. Instálalo o escribe la orden.",
  ],
  "speech.no_model": [
    "The speech model is missing. Choose one in Settings, or type the order. {0}",
    "Falta el modelo de voz. Elige uno en Ajustes o escribe la orden. {0}",
  ],
  "speech.bad_audio": [
    "The recording cannot be read. Try again.",
    "No se puede leer la grabación. Prueba otra vez.",
  ],
  "speech.too_long": [
    "A spoken order lasts a minute at most.",
    "Una orden dictada dura un minuto como mucho.",
  ],
  speak: ["Speak an order", "Dictar una orden"],
  listening: [
    "Listening… pause or press again to finish",
    "Escuchando… haz una pausa o pulsa otra vez",
  ],
  transcribing: ["Working out the words…", "Transcribiendo…"],
  downloading: ["Downloading the speech model… {0}%", "Descargando el modelo de voz… {0} %"],
  silence: [
    "Nothing was heard. Try again, nearer the microphone.",
    "No se oyó nada. Prueba más cerca del micrófono.",
  ],
  noMicrophone: [
    "No microphone was found. Connect one, or type the order.",
    "No hay micrófono. Conecta uno o escribe la orden.",
  ],
  microphoneDenied: [
    "The browser blocks the microphone. Allow it for this page, or type the order.",
    "El navegador bloquea el micrófono. Permítelo en esta página o escribe la orden.",
  ],

  settings: ["Settings", "Ajustes"],
  lines: ["Conversation between projects", "Conversación entre proyectos"],
  linesHint: [
    "Messages that one yes pays for, counting both sides.",
    "Mensajes que cubre un sí, contando los dos lados.",
  ],
  voice: ["Voice", "Voz"],
  voiceModel: ["Speech model", "Modelo de voz"],
  voiceModelHint: [
    "A Whisper model's name or folder. Audio stays on this machine.",
    "Nombre o carpeta de un modelo Whisper. El audio no sale del equipo.",
  ],
  appearance: ["Appearance", "Apariencia"],
  theme: ["Theme", "Tema"],
  "theme.system": ["System", "Sistema"],
  "theme.light": ["Light", "Claro"],
  "theme.dark": ["Dark", "Oscuro"],
  keys: ["Keyboard", "Teclado"],
  "key.panels": ["Previous or next agent", "Anterior o siguiente"],
  "key.type": ["Type to the agent", "Escribir al agente"],
  "key.move": ["Move or pan", "Mover"],
  "key.resize": ["Resize the panel", "Redimensionar el panel"],
  "key.zoom": ["Zoom", "Acercar o alejar"],
  "key.stop": ["Stop the request", "Detener el pedido"],
  "key.leave": ["Leave a terminal", "Salir de un terminal"],

  daemonDown: [
    "The daemon is not answering. Reconnecting… nothing is lost.",
    "El daemon no responde. Reconectando… no se pierde nada.",
  ],
  daemonStopped: [
    "The daemon was stopped. Run “orq daemon”, and the canvas will catch up.",
    "El daemon está detenido. Ejecuta «orq daemon» y el canvas se pondrá al día.",
  ],
  daemonBack: [
    "The daemon restarted. The canvas is up to date.",
    "El daemon se reinició. El canvas está al día.",
  ],
  canvasDown: [
    "The canvas has stopped; the agents go on. Run “orq canvas” to open it again.",
    "El canvas se ha detenido; los agentes siguen. Ejecuta «orq canvas» para abrirlo de nuevo.",
  ],
};
