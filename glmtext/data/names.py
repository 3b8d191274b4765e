"""Column names in a formula, whatever they are.

A formula is partly Python, where a column named `class`, `C` or `dose (mg)` would
mean something else or nothing. So each is given an alias, its bytes in hexadecimal,
before formulaic sees the formula, and its own name back afterwards. Text with such
aliases is called code.
"""

import re
from functools import cache, lru_cache

ALIAS = re.compile(r"_x((?:[0-9a-f]{2})*)_")
WORD = r"[^\W\d][\w.]*"
TOKEN = re.compile(
    rf"""`(?P<quoted>[^`]+)` | Q\((?P<mark>['"])(?P<called>.+?)(?P=mark)\)
    | '[^']*' | "[^"]*"
    | (?<![\w.])(?P<word>{WORD})(?=(?P<after>\(|\s*=(?!=)|))""",
    re.VERBOSE,
)
KEYWORDS = ("and", "or", "not", "in", "is", "if", "else", "True", "False", "None")
CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
#: Words that keep their meaning, unless a column has the name.
RESERVED = {*KEYWORDS, *CONTRASTS, "bool", "int", "float", "str"}


def alias(name: object) -> str:
    """A Python name that stands for this column and for nothing else."""
    return f"_x{str(name).encode().hex()}_"


@lru_cache(maxsize=256)
def aliased(text: str, columns: frozenset[str]) -> str:
    """The formula with an alias for each column that it mentions."""

    def replace(token: re.Match[str]) -> str:
        word, after = token["word"], token["after"]
        if word is None:
            name = token["quoted"] or token["called"]
            return alias(name) if name else token[0]
        if word in columns and not after:
            return alias(word)
        root, dot, rest = word.partition(".")
        if word in RESERVED or "=" in after or (dot and root in ("np", "contr")):
            return word
        if dot and root in columns:  # x.abs() or date.dt.month
            return alias(root) + dot + rest
        return word if after else alias(word)

    return TOKEN.sub(replace, text)


@cache
def mentioned(code: str) -> tuple[str, ...]:
    """The columns whose aliases appear in `code`."""
    return tuple(dict.fromkeys(bytes.fromhex(x).decode() for x in ALIAS.findall(code)))


def restored(code: str) -> str:
    """`code` with the columns' own names, in back quotes where they need them."""
    return ALIAS.sub(lambda match: quoted(*mentioned(match[0])), code)


def quoted(name: str) -> str:
    """A column's name as it is written in a formula."""
    return name if re.fullmatch(WORD, name) else f"`{name}`"


@cache
def title(*codes: str) -> str:
    """What results call a variable, or the term that multiplies several."""
    if len(codes) != 1:
        return ":".join(map(title, codes)) or "1"
    if not ALIAS.fullmatch(codes[0]):
        return restored(codes[0])
    (name,) = mentioned(codes[0])
    return f"`{name}`" if name in ("1", "Intercept") or ":" in name else name


def wrapped(code: str) -> tuple[str, ...]:
    """The column g, if the code is C(g) or C(g, options)."""
    match = re.match(rf"C\({ALIAS.pattern}(\)$|,)", code)
    return mentioned(match[0]) if match else ()
