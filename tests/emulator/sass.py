"""Reads a kernel's hot loop from its machine code, and its occupancy from its resources."""

import re
import subprocess
import tempfile
from collections import Counter

from cuda import pathfinder

_KINDS = {
    "tensor": r"[HI]MMA",
    "float32": r"F(FMA|ADD|MUL|MNMX|SETP)",
    "float64": r"D(FMA|ADD|MUL|SETP)|F2F\S*F64",
    "memory": r"(LD|ST)(G|S|SM|GSTS|L)?\b",
}
_LINE = re.compile(
    r"^(\.L_x_\d+):|/\*[0-9a-f]+\*/\s+(?:@\S+\s+)?(\S+)[^;]*?(?:\((\.L_x_\d+)\))?\s*;", re.M
)

# Of one multiprocessor of an H100
_WARPS, _BLOCKS, _REGISTERS, _SHARED, _RESERVED = 64, 32, 64 << 10, 228 << 10, 1 << 10


def disassemble(cubin):
    """Each kernel's text by name."""
    program = pathfinder.find_nvidia_binary_utility("nvdisasm")
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin + b"\0")  # CuPy drops the last byte, as it would of a string
        file.flush()
        text = subprocess.check_output([program, "-c", file.name])
    _, *parts = re.split(r"^\.text\.(\w+):", text.decode(), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def hot_loop(text):
    """Instructions by kind in the loop with the most arithmetic, less the loops inside it.

    Tensor instructions outweigh all others. The counts are empty if there is no loop.
    """
    opcodes, labels, ends = [], {}, {}
    for label, opcode, target in _LINE.findall(text.partition("RET.")[0]):
        if label:
            labels[label] = len(opcodes)
            continue
        opcodes.append(opcode)
        # Code after the last EXIT is out of line, and jumps back without making a loop.
        if opcode.startswith("BRA") and target in labels and "EXIT" in text[text.rfind(target) :]:
            ends[labels[target]] = len(opcodes)
    loops, taken = [Counter()], set()
    for span in sorted((range(*pair) for pair in ends.items()), key=len):
        own = [opcodes[at] for at in span if at not in taken]
        taken.update(span)
        kinds = [kind for each in own for kind in _KINDS if re.match(_KINDS[kind], each)]
        loops.append(Counter(kinds, all=len(own)))
    return max(loops, key=lambda n: (n["tensor"], n["float32"] + n["float64"], n["memory"]))


def resident_warps(used, threads, dynamic_shared):
    """The warps that one multiprocessor of an H100 holds, of 64."""
    warps, registers = -(-threads // 32), -(-used.registers // 8) * 8 * 32
    by_registers = _REGISTERS // 4 // registers * 4 // warps
    by_shared = _SHARED // (used.static_shared + dynamic_shared + _RESERVED)
    return warps * min(_BLOCKS, _WARPS // warps, by_registers, by_shared)
