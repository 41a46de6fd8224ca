"""The value of Java's `sasl.jaas.config`: one login module, its flag and its options."""

import re

_TOKEN = re.compile(
    r"""\s+|//[^\n]*|/\*.*?\*/"""
    r"""|(?P<quoted>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')|(?P<word>(?:\$\{\w+\}|[^\s=;"'])++)|(?P<mark>.)""",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.)", re.DOTALL)
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_FLAGS = ("required", "requisite", "sufficient", "optional")


def parse(text: str) -> tuple[str, dict[str, str]]:
    """The module's name without its package, and its options. A ValueError quotes nothing, as it may be a password."""
    texts, shape = [], ""
    for token in _TOKEN.finditer(text):
        if token["mark"]:
            shape += token["mark"]
        elif token.lastgroup:
            texts.append(token["word"] or _ESCAPE.sub(_unescaped, token["quoted"][1:-1]))
            shape += "w"
        if shape.endswith(("'", '"')):
            raise ValueError("has a quote that is not closed")
    if ";w" in shape:
        raise ValueError("goes on after its semicolon, but a client takes only one login module")
    if not re.fullmatch("ww(w=w)*;*", shape) or texts[1].lower() not in _FLAGS:
        raise ValueError('is not of the form: Module required name="value" name="value";')
    return texts[0].rpartition(".")[2], dict(zip(texts[2::2], texts[3::2], strict=True))


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 8)) if escape[1][0] in "01234567" else _CONTROLS.get(escape[1], escape[1])
