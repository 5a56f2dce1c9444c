"""Shortens C++ names, which can run to pages, to the part that tells them apart."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

_SHORT = 40  # characters; such a name is left whole
_NOISE = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]| \[clone [^]]*\]")
_OPERATOR = re.compile(r"(?<!\w)operator(\(\)|<=>|<<=?|>>=?|[<>]=?|->\*?)")
_INNERMOST = re.compile(r"<[^<>()]*>|\([^<>()]*\)")
_LAST_NAME = re.compile(r"(?:[\w~]+::)*(?:operator[^\w\s]*|[\w~]+)\Z")
_MANGLED_SCOPE = re.compile(r"[ZNKL]*(?:S[\dA-Z]*_|St)?(\d+)")
_WORD = re.compile(r"\.[\w.]+|\w+(?:#\d+)?")
_HIDE, _SHOW = str.maketrans("<>()", "\1\2\3\4"), str.maketrans("\1\2\3\4", "<>()")


@lru_cache(maxsize=4096)
def brief(name: str) -> str:
    """The function with its class or namespace.

    A template that runs a lambda goes by the function that the lambda was written in.
    """
    plain = name.replace("(anonymous namespace)::", "")
    if len(plain) > _SHORT and plain.startswith("_Z"):
        return _brief_mangled(plain)
    if len(plain) <= _SHORT or not re.search(r"\w::|\w\(.*\)", plain) or " or " in plain:
        return plain
    text, is_lambda, _ = _NOISE.sub("", name).partition("::{lambda")
    text, removed = _OPERATOR.sub(lambda found: found[0].translate(_HIDE), text), 1
    while removed:
        text, removed = _INNERMOST.subn("", text)
    found = _LAST_NAME.search(re.sub(r"( const| volatile| &&?)+(?=$|::)", "", text).rstrip())
    if not found:
        return plain
    scopes = found[0].translate(_SHOW).split("::")
    return f"{scopes[-1]}::lambda" if is_lambda else "::".join(scopes[-2:])


def _brief_mangled(name: str) -> str:
    """The demangler gives up on the longest names."""
    text, is_lambda, _ = name.partition("EUl")
    at, scopes = text.rfind("IZ") + 2 if is_lambda and "IZ" in text else 2, []
    while part := _MANGLED_SCOPE.match(text, at):
        at = part.end() + int(part[1])
        scopes.append(text[part.end() : at])
    if not scopes:
        return name
    return f"{scopes[-1]}::lambda" if is_lambda else "::".join(scopes[-2:])


def brief_names(names: Iterable[str]) -> dict[str, str]:
    """Those that `brief` would make alike also get the words in which they differ."""
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[brief(name)].append(name)
    return {
        name: f"{short}<{', '.join(marks)}>" if marks and name != short else short
        for short, group in alike.items()
        for name, marks in _marks(group).items()
    }


def _marks(names: list[str]) -> dict[str, list[str]]:
    """Splits them at the first word that is not the same in all, and then each part again."""
    words = {name: _WORD.findall(name) for name in names}
    common = set.intersection(*map(set, words.values()))
    rare = {name: [word for word in words[name] if word not in common] for name in names}
    if len(set(map(tuple, rare.values()))) == len(names):
        words = rare
    marks: dict[str, list[str]] = {name: [] for name in names}
    pending = [(names, 0)]
    while pending:
        group, at = pending.pop()
        parts = defaultdict(list)
        for name in group:
            parts["".join(words[name][at : at + 1])].append(name)
        for word, part in parts.items():
            if word and len(part) > 1:
                pending.append((part, at + 1))
            for name in part if word and len(parts) > 1 else ():
                marks[name].append(word)
    return marks
