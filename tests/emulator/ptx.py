"""Translates one kernel of a PTX module, with the functions that it calls, into C++."""

import itertools
import json
import math
import re
from typing import NamedTuple

from tests.emulator.instructions import SLOT_BITS, Instruction, UnsupportedError, translate

_FUNCTION = re.compile(
    r"\.(?:entry|func)\s+(?:\((?P<result>[^)]*)\)\s*)?(?P<name>[\w$]+)\s*\((?P<parameters>[^)]*)\)"
    r"(?P<directives>[^{;]*)\{"
)
_VARIABLE = re.compile(
    r"(?P<extern>\.extern\s+)?\.(?P<space>shared|const|global|local|param)\s+(?:\.align \d+\s+)?"
    r"\.[bsuf](?P<bits>\d+)\s+(?:\.ptr[^_a-z]*(?:\.\w+\s+)*(?:\d+\s+)?)?(?P<name>[\w$]+)"
    r"(?:\[(?P<count>\d*)\])?(?:\s*=\s*\{?(?P<values>[^;}]*))?"
)
_STATEMENT = re.compile(r"\.loc\s[^\n]*|[{}]|[\w$]+:(?!:)|[^\s;][^;]*;")
_STRETCH_END = re.compile(r":$|\b(bra|brx|ret|bar|sync)\b")
_FLOAT64 = re.compile(r"(@\S+\s+)?(?!ld|st|mov|selp)\w+\S*\.f64")
_WORD = re.compile(r"[\w$]+")


class Variable(NamedTuple):
    space: str
    name: str
    bits: int
    count: int  # 0 for dynamic shared memory
    values: str

    @property
    def size(self):
        return self.count * self.bits // 8


def _variables(text):
    return [
        Variable(
            found["space"],
            found["name"],
            int(found["bits"]),
            0 if found["extern"] else int(found["count"] or 1),
            found["values"] or "",
        )
        for found in _VARIABLE.finditer(text or "")
    ]


def _functions(module):
    """By name, the parts of each function's head, and its body."""
    functions = {}
    for head in _FUNCTION.finditer(module):
        depth = 1
        for brace in re.compile("[{}]").finditer(module, head.end()):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                break
        functions[head["name"]] = {**head.groupdict(), "body": module[head.end() : brace.start()]}
    return functions


def _identifier(name):
    return "v_" + re.sub(r"\W", "_", name)


class _Sites:
    """Numbers the instructions that can fail, and names their source lines, innermost first."""

    def __init__(self, module):
        self.files = dict(re.findall(r'\.file\s+(\d+)\s+"(?:[^"]*/)?([^"]*)"', module))
        self.names, self.chains, self.here = [""], {}, []

    def move(self, directive):
        place, *outer = re.findall(r"(\d+) (\d+) (\d+)", directive)
        self.here = self.chains[place] = [
            place,
            *(self.chains.get(outer[0], outer) if outer else []),
        ]

    def new(self):
        places = [(self.files[file], line) for file, line, _ in self.here]
        own = [f"{file}:{line}" for file, line in places if file.endswith((".cu", ".cuh"))]
        self.names.append(" < ".join(own))
        return len(self.names) - 1


def _registers(declaration, used):
    kind, names = re.match(r"\.reg\s*\.(\w+)\s+(.*)", declaration).groups()
    listed = []
    for name, count in re.findall(r"(%?[\w$]+)(?:<(\d+)>)?", names):
        listed += [f"{name}{i}" for i in range(int(count))] if count else [name]
    bits = {"pred": 32, "f16x2": 32}.get(kind) or int(kind[1:])
    return bits, [name for name in listed if name.lstrip("%") in used]


class _Body:
    """The statements of one function. `Instruction` asks it for names and sites."""

    def __init__(self, function, symbols, sites, is_kernel):
        self.symbols, self.sites, self.frame = dict(symbols), sites, None
        self.targets = dict(re.findall(r"([\w$]+):\s*\.branchtargets([^;]*);", function["body"]))
        self.is_kernel, self.used = is_kernel, set(_WORD.findall(function["body"]))
        formals = _variables(function["result"]) + _variables(function["parameters"])
        for at, formal in enumerate(formals):
            self.symbols[formal.name] = f"(u64)(words + {at})" if is_kernel else f"p{at}"
        listed = ", ".join(f"u64 p{at}" for at in range(len(formals)))
        name = _identifier(function["name"])
        self.head = f"static void {name}({'const u64* words' if is_kernel else listed})"
        self.statements = _STATEMENT.findall(function["body"])
        self.lines = [self._line(text) for text in self.statements]

    def add_counts(self, numbers):
        """Report each stretch of instructions that has no label, branch or collective inside."""
        stretch = []
        for at, text in enumerate(self.statements):
            if not (text.endswith(":") or text[0] in ".{}"):
                stretch.append(at)
            if stretch and _STRETCH_END.search(text):
                wide = sum(bool(_FLOAT64.match(self.statements[each])) for each in stretch)
                call = f"count_stretch({next(numbers)}, {len(stretch)}, {wide});"
                self.lines[stretch[0]], stretch = call + self.lines[stretch[0]], []

    def _line(self, text):
        if text in "{}":
            return text
        if text.endswith(":"):
            return f"{_identifier(text[:-1])}:;"
        if re.match(r"\.loc\s", text):
            self.sites.move(text)
            return ""
        text = " ".join(text[:-1].split())
        if text.startswith(".reg"):
            bits, names = _registers(text, self.used)
            self.symbols |= {name: _identifier(name) for name in names}
            return f"u{bits} {', '.join(map(_identifier, names))};" if names else ""
        if text.startswith((".local", ".param")):
            (variable,) = _variables(text)
            name = _identifier(variable.name)
            self.symbols[variable.name] = f"(u64){name}"
            if variable.space == "local" and self.is_kernel:
                self.frame = f"{name}, {variable.size}"
            return f"alignas(16) u8 {name}[{variable.size}];"
        if text.startswith((".shared", ".pragma", ".branchtargets")):
            return ""
        return translate(Instruction(text, self))

    def label(self, name):
        return _identifier(name)

    def __str__(self):
        return "\n".join([self.head + " {", "u32 carry;", *filter(None, self.lines), "}"])


def to_cpp(module, kernel, counted=False):
    """C++ that defines the `Kernel` of ``runtime.h`` for one entry of a PTX module.

    A ``counted`` kernel reports the instructions that it runs.
    """
    module = re.sub(r"[ \t]*//[^\n]*", "", module)
    functions = _functions(module)
    if kernel not in functions:
        raise UnsupportedError(f"The module has no kernel {kernel}.")
    needed, words = [kernel], set()
    for name in needed:
        words |= set(_WORD.findall(functions[name]["body"]))
        needed += [other for other in functions if other in words and other not in needed]

    symbols, shared_sizes, tables, text = {}, [0], [], ['#include "ptx.h"']
    for variable in _variables(module):
        name = _identifier(variable.name)
        if variable.name not in words or variable.space in ("local", "param"):
            continue
        if variable.space == "shared":
            shared_sizes += [variable.size] if variable.count else []
            slot = len(shared_sizes) if variable.count else 1
            symbols[variable.name] = f"{slot << SLOT_BITS}u"
        else:
            values = re.sub(r"\b0[fd]", "0x", variable.values)
            text.append(
                f"alignas(16) const u{variable.bits} {name}[{variable.count}] = {{{values}}};"
            )
            symbols[variable.name] = f"(u64){name}"
            tables.append(f"{{(const char*){name}, {variable.size}}}")

    sites = _Sites(module)
    bodies = [_Body(functions[name], symbols, sites, name == kernel) for name in needed]
    numbers = itertools.count()
    for body in bodies if counted else ():
        body.add_counts(numbers)
    entry = functions[kernel]
    bounds = re.search(r"\.maxntid ([\d, ]+)", entry["directives"])
    threads = math.prod(map(int, bounds[1].split(","))) if bounds else 1024
    sizes = "".join(str(each.size) for each in _variables(entry["parameters"]))
    return "\n".join(
        [
            *text,
            *(body.head + ";" for body in bodies),
            *map(str, bodies),
            f"static const char* const sites[] = {{{', '.join(map(json.dumps, sites.names))}}};",
            f"static const u32 shared_sizes[] = {{{', '.join(map(str, shared_sizes))}}};",
            f"static const Span tables[] = {{{', '.join([*tables, '{}'])}}};",
            f'extern "C" const Kernel kernel = {{{_identifier(kernel)}, sites, shared_sizes, '
            f"{len(shared_sizes)}, tables, {len(tables)}, {sum(shared_sizes)}, "
            f'{threads}, "{sizes}"}};',
        ]
    )
