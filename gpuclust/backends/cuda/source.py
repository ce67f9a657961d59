"""The text of a kernel file as the compiler gets it, and the signatures declared in it."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_PACKAGE = Path(__file__).resolve().parents[2]
# A wheel holds the kernels inside the package; a checkout has them beside it.
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

_C_NAMES = {
    np.dtype(np.bool_): "bool",
    np.dtype(np.int8): "signed char",
    np.dtype(np.uint8): "unsigned char",
    np.dtype(np.int16): "short",
    np.dtype(np.uint16): "unsigned short",
    np.dtype(np.int32): "int",
    np.dtype(np.uint32): "unsigned",
    np.dtype(np.int64): "long long",
    np.dtype(np.uint64): "unsigned long long",
    np.dtype(np.float32): "float",
    np.dtype(np.float64): "double",
}
_DTYPES = {name: dtype for dtype, name in _C_NAMES.items()} | {"unsigned int": np.dtype(np.uint32)}
_QUALIFIERS = {"const", "volatile", "__restrict__"}

_INCLUDE = re.compile(r'\s*#\s*include\s+"([^"]+)"')
_BRANCH_END = re.compile(r"\s*#\s*(else|elif|endif)\b")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ALIASES = (
    re.compile(r"^[ \t]*#[ \t]*define[ \t]+(?P<name>\w+)[ \t]+(?P<type>[\w \t]+)$", re.MULTILINE),
    re.compile(r"^using\s+(?P<name>\w+)\s*=\s*(?P<type>[\w ]+);", re.MULTILINE),
    re.compile(r"^typedef\s+(?P<type>[\w ]+?)\s+(?P<name>\w+);", re.MULTILINE),
)
_KERNEL_HEAD = re.compile(
    r'extern\s+"C"\s+__global__\s+(?:void\s+)?(?:__launch_bounds__\s*\([^{;]*?\)\s*)?'
    r"(?:void\s+)?(?P<name>\w+)\s*\((?P<parameters>[^()]*)\)\s*\{"
)


class Parameter(NamedTuple):
    """One parameter of a kernel."""

    name: str
    dtype: np.dtype
    pointer: bool


def _without_comments(text: str) -> str:
    """``text`` with its comments blanked and its line numbers kept."""
    return _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text)


@cache
def _paste(path: Path, parents: tuple[Path, ...] = ()) -> str:
    """A file with its quoted includes pasted in, since CuPy's cache would not see them change."""
    lines = [f'#line 1 "{path.name}"']
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        include = _INCLUDE.match(line)
        if include is None:
            lines.append("" if line.strip() == "#pragma once" else line)
        elif (header := KERNELS / include[1]) not in parents:
            guard = "PASTED_" + re.sub(r"\W", "_", header.name)
            body = _paste(header, (*parents, header))
            lines.append(f"#ifndef {guard}\n#define {guard}\n{body}\n#endif  // {guard}")
        # The mark after an include has no effect if it lies in a branch that is skipped.
        if include or _BRANCH_END.match(line):
            lines.append(f'#line {number + 1} "{path.name}"')
    return "\n".join(lines)


def _spell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | np.integer | np.bool_):
        return str(int(value))
    if isinstance(value, np.dtype | type) and np.dtype(value) in _C_NAMES:
        return _C_NAMES[np.dtype(value)]
    raise TypeError(f"A define is an int, a str or a dtype that has a C type, not {value!r}.")


def load(source: str, defines: Mapping[str, Any]) -> str:
    """The self-contained text of ``kernels/<source>.cu`` under ``defines``."""
    preamble = [f"#define {name} {_spell(defines[name])}" for name in sorted(defines)]
    return "\n".join([*preamble, _paste(KERNELS / f"{source}.cu"), ""])


def signature(text: str, kernel: str) -> tuple[Parameter, ...]:
    """The parameters of ``kernel`` in a text from `load`."""
    text = _without_comments(text)
    heads = [head for head in _KERNEL_HEAD.finditer(text) if head["name"] == kernel]
    if len({tuple(head["parameters"].split()) for head in heads}) != 1:
        raise LookupError(f'Expected one signature for extern "C" __global__ void {kernel}.')
    aliases: dict[str, str] = {}
    for pattern in _ALIASES:
        for alias in pattern.finditer(text):
            aliases.setdefault(alias["name"], " ".join(alias["type"].split()))

    parameters = []
    for declaration in filter(str.strip, heads[0]["parameters"].split(",")):
        *words, name = (w for w in re.findall(r"\w+", declaration) if w not in _QUALIFIERS)
        c_type = " ".join(words)
        for _ in aliases:
            c_type = aliases.get(c_type, c_type)
        if c_type not in _DTYPES or declaration.count("*") > 1 or "[" in declaration:
            raise TypeError(f"{kernel}: no dtype matches the parameter `{declaration.strip()}`.")
        parameters.append(Parameter(name, _DTYPES[c_type], "*" in declaration))
    return tuple(parameters)
