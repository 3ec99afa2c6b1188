"""Claude Code's names for orq's tools, as its rules, hooks and agent files spell them."""

# Each stands for one tool, so orq's own rules take these too.
ALIASES = {
    "Bash": "ejecutar",
    "Read": "leer",
    "Edit": "editar",
    "Write": "escribir",
    "Grep": "buscar",
    "Glob": "buscar",
}
ON_AGENTS = {
    "Agent": ("delegar", "abrir"),
    "Task": ("delegar", "abrir"),
    "AskUserQuestion": ("preguntar",),
    "SendMessage": ("decir",),
}
# Tools that orq lacks, each with the one that reaches the same files.
SAME_PATHS = {"MultiEdit": "Edit", "NotebookEdit": "Edit", "NotebookRead": "Read", "LS": "Read"}

CLAUDE_CODE = {name: (tool,) for name, tool in ALIASES.items()} | ON_AGENTS
