"""The C++ of each PTX instruction, after the PTX manual. ``ptx.h`` has the longer ones."""

import re

SLOT_BITS = 20  # as in runtime.h
READ, WRITE, UNORDERED, ATOMIC = range(4)

_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,\s]+")
_TYPE = re.compile(r"[bsuf](8|16|32|64)|f16x2|pred")
_VECTORS = {"tid": "threadIdx", "ntid": "blockDim", "ctaid": "blockIdx", "nctaid": "gridDim"}
_SPECIAL = {
    **{f"%{own}.{axis}": f"{name}.{axis}" for own, name in _VECTORS.items() for axis in "xyz"},
    "%laneid": "lane()",
    "%lanemask_eq": "(1u << lane())",
    "%lanemask_lt": "((1u << lane()) - 1)",
    "%lanemask_le": "((2u << lane()) - 1)",
    "%lanemask_ge": "(~0u << lane())",
    "%lanemask_gt": "(~1u << lane())",
    "WARP_SZ": "32",
}


class UnsupportedError(Exception):
    """PTX that the emulator does not run."""


class Instruction:
    """One statement, with its operands as C++."""

    def __init__(self, text, body):
        self.text, self.body, self.guard = text, body, None
        if text.startswith("@"):
            self.guard, text = text[1:].split(" ", 1)
        opcode, _, rest = text.partition(" ")
        self.name, *self.modifiers = opcode.split(".")
        self.operands = _OPERAND.findall(rest)
        self.types = [word for word in self.modifiers if _TYPE.fullmatch(word)]
        self.type = self.types[-1] if self.types else "b32"
        self.width = 1 if self.type == "pred" else int(self.type[1:3])

    def __contains__(self, modifier):
        return modifier in self.modifiers

    def refuse(self, reason="Add it to tests/emulator/instructions.py."):
        raise UnsupportedError(f"The emulator does not run `{self.text}`. {reason}")

    def pick(self, choices, default=None):
        """The first modifier that is among ``choices``."""
        return next((word for word in self.modifiers if word in choices), default)

    def bits(self, operand):
        """A register, constant or symbol, given by its text or its position."""
        text = self.operands[operand] if isinstance(operand, int) else operand
        if text.startswith("!"):
            return f"!{self.bits(text[1:])}"
        if re.fullmatch(r"0[fFdD][0-9a-fA-F]+", text):
            return f"0x{text[2:]}ull"
        if re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|\d+)U?", text):
            return f"({text.rstrip('U')}ull)"
        return self.body.symbols.get(text) or _SPECIAL.get(text) or self.refuse()

    def vector(self, position):
        """The registers of an operand in braces; None stands for ``_``."""
        names = _OPERAND.findall(self.operands[position].strip("{}()"))
        return [None if name == "_" else self.bits(name) for name in names]

    def value(self, position, kind=None):
        """An operand in the instruction's type."""
        kind, bits = kind or self.type, self.bits(position)
        if kind == "f32":
            return f"as_float(flushed({bits}))" if "ftz" in self else f"as_float({bits})"
        forms = {"pred": "({} != 0)", "f64": "as_double({})", "f16": "half_value({})"}
        if kind == "f16x2" or (kind == "f16" and self.name != "cvt"):
            self.refuse()
        return forms.get(kind, c_type(kind) + "({})").format(bits)

    def sources(self):
        return [self.value(position) for position in range(1, len(self.operands))]

    def assign(self, expression, kind=None):
        """Store a value of the instruction's type in the first operand."""
        kind = kind or self.type
        if kind[0] == "f" and "sat" in self:
            expression = f"clamped({expression})"
        flush = "flushed" if "ftz" in self else ""
        forms = {
            "f32": flush + "(float_bits({}))",
            "f64": "double_bits({})",
            "f16": "half_bits({})",
        }
        return f"{self.bits(0)} = {forms.get(kind, '{}').format(expression)};"

    def assign_pair(self, first, second):
        """Store in a destination ``d|p``, whose second part may be absent."""
        targets = zip(self.operands[0].split("|"), (first, second), strict=False)
        return "".join(f"{self.bits(name)} = {value};" for name, value in targets if name != "_")

    def site(self):
        return self.body.sites.new()

    def address(self, position):
        base, _, offset = self.operands[position].strip("[] ").partition("+")
        return f"{self.bits(base.strip())} + {offset}" if offset else self.bits(base)

    def memory(self, position, size, kind):
        """The host's address of a checked access."""
        address = self.address(position)
        space = self.pick(("param", "shared", "shared::cta", "global", "const", "local"), "generic")
        if space == "param":
            return f"({address})"
        arguments = f"{address}, {self.site() << 8 | size << 2 | kind}"
        if space == "local" and self.body.frame:
            return f"in_local({arguments}, {self.body.frame})"
        space = {"shared::cta": "shared", "const": "global", "local": "generic"}.get(space, space)
        return f"in_{space}({arguments})"


def c_type(kind):
    return kind.replace("b", "u")


# Expressions in the sources a, b, c and d, the type T and its width W
_INTEGER = {
    "and": "{a} & {b}",
    "or": "{a} | {b}",
    "xor": "{a} ^ {b}",
    "not": "~{a}",
    "cnot": "!{a}",
    "neg": "-{a}",
    "abs": "{a} < 0 ? -{a} : {a}",
    "min": "{a} < {b} ? {a} : {b}",
    "max": "{a} > {b} ? {a} : {b}",
    "sad": "{c} + ({a} < {b} ? {b} - {a} : {a} - {b})",
    "shl": "{b} < {W} ? {a} << {b} : POISON",  # a card clamps it, but C++ leaves it undefined
    "shr": "{b} < {W} ? {a} >> {b} : POISON",
    "popc": "__builtin_popcountll({a})",
    "clz": "{W} - bit_length({a})",
    "brev": "reversed({a}, {W})",
    "bfe": "bit_field({a}, {b}, {c})",
    "bfi": "with_field({a}, {b}, {c}, {d})",
    "prmt": "permuted({a}, {b}, {c})",
    "lop3": "by_truth_table({a}, {b}, {c}, {d})",
    "fns": "nth_set_bit({a}, {b}, {c})",
    "activemask": "1u << lane()",  # lanes are never promised to be converged, and here never are
}
_FLOAT = {
    "neg": "-{a}",
    "abs": "__builtin_fabs({a})",
    "min": "float_min({a}, {b})",
    "max": "float_max({a}, {b})",
    "copysign": "__builtin_copysign({b}, {a})",
    "rsqrt": "1 / __builtin_sqrt({a})",
    "ex2": "__builtin_exp2({a})",
    "lg2": "__builtin_log2({a})",
    "sin": "__builtin_sin({a})",
    "cos": "__builtin_cos({a})",
    "tanh": "__builtin_tanh({a})",
}
_OPERATIONS = {
    **{"add": "ADD", "sub": "SUBTRACT", "mul": "MULTIPLY", "div": "DIVIDE", "rcp": "DIVIDE"},
    **{"sqrt": "ROOT", "fma": "FUSED", "mad": "FUSED"},
}
_ROUNDINGS = ("rn", "rp", "rm", "rz")
_WHOLE = {"rni": "rint", "rpi": "ceil", "rmi": "floor", "rzi": "trunc"}
_FORMATS = {"f16": "11, 15", "f32": "24, 127", "f64": "53, 1023"}
_RELATIONS = {
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
    **{"lo": "<", "ls": "<=", "hi": ">", "hs": ">="},
}
_LOGIC = {"and": "&", "or": "|", "xor": "^"}
_UPDATES = {
    **{name: f"old {symbol} a" for name, symbol in {**_LOGIC, "add": "+"}.items()},
    "min": "a < old ? a : old",
    "max": "a > old ? a : old",
    "exch": "a",
    "cas": "old == a ? b : old",
    "inc": "old >= a ? 0 : old + 1",
    "dec": "old == 0 || old > a ? a : old - 1",
}

_HANDLERS = {}


def _handles(*names):
    return lambda handler: _HANDLERS.update(dict.fromkeys(names, handler))


def _expression(op, table):
    if len(op.modifiers) > len(op.types) + ("ftz" in op) + ("approx" in op):
        op.refuse()
    sources = dict(zip("abcd", op.sources(), strict=False))
    if op.name in ("shl", "shr"):
        sources["b"] = op.bits(2)
    form = "!{a}" if (op.name, op.type) == ("not", "pred") else table[op.name]
    return op.assign(form.format(**sources, W=op.width))


def _float_arithmetic(op):
    mode = f"{_OPERATIONS[op.name]}, {op.pick(_ROUNDINGS, 'rn')}"
    if op.type == "f32" and "ftz" in op and "sat" not in op:
        sources = ["0x3f800000"] * (op.name == "rcp") + [*map(op.bits, op.operands[1:])]
        return f"{op.bits(0)} = flushing<{mode}>({', '.join(sources)});"
    real = "float" if op.type == "f32" else "double"
    sources = ["1"] * (op.name == "rcp") + op.sources()
    return op.assign(f"arithmetic<{mode}, {real}>({', '.join(sources)})")


@_handles("add", "addc", "sub", "subc", "mul", "mad", "madc")
def _integer_arithmetic(op):
    if "sat" in op:
        op.refuse()
    unsigned, terms = f"u{op.width * (2 if 'wide' in op else 1)}", op.sources()
    if op.name.startswith("m"):
        factor = op.type if "lo" in op else f"{op.type[0]}{2 * op.width}"
        product = f"{factor}({terms[0]}) * {terms[1]}" + (f" >> {op.width}" if "hi" in op else "")
        terms = [product, *map(op.bits, op.operands[3:])]
    terms = [f"{unsigned}({term})" for term in terms] + ["carry"] * op.name.endswith("c")
    total = (" - " if op.name.startswith("sub") else " + ").join(terms)
    if "cc" not in op:
        return op.assign(total)
    return f"u128 sum = u128(0) + {total}; carry = sum >> {op.width} & 1; {op.assign('sum')}"


@_handles("mul24", "mad24")
def _short_product(op):
    a, b = (f"s64(bit_field({source}, 0, 24))" for source in op.sources()[:2])
    return op.assign(" + ".join([f"({a} * {b} >> {16 * ('hi' in op)})", *op.sources()[2:]]))


@_handles("div", "rem")
def _divide(op):
    a, b = op.sources()
    return op.assign(f"divided({a}, {b}, {int(op.name == 'rem')}, {op.site()})")


@_handles("bfind")
def _find_bit(op):
    (a,) = op.sources()
    place = f"{op.width} - length" if "shiftamt" in op else "length - 1"
    return f"u32 length = bit_length({a} < 0 ? ~{a} : {a}); {op.assign(f'length ? {place} : ~0u')}"


@_handles("shf")
def _funnel_shift(op):
    low, high, by = op.sources()
    by = f"({by} & 31)" if "wrap" in op else f"({by} < 32 ? {by} : 32)"
    return op.assign(
        f"(u64({high}) << 32 | {low}) " + (f"<< {by} >> 32" if "l" in op else f">> {by}")
    )


@_handles("dp4a", "dp2a")
def _dot(op):
    a, b, c = map(op.bits, op.operands[1:])
    types = f"{op.types[0][0]}{8 if op.name == 'dp4a' else 16}, {op.types[1][0]}8"
    return op.assign(f"dot<{types}>({a}, {b} >> {16 * ('hi' in op)}, {c})")


@_handles("mov")
def _move(op):
    if op.operands[0].startswith("{"):
        parts = op.vector(0)
        step = op.width // len(parts)
        stores = (f"{part} = u{step}(all >> {i * step});" for i, part in enumerate(parts) if part)
        return f"u64 all = {op.bits(1)};" + "".join(stores)
    if op.operands[1].startswith("{"):
        parts = op.vector(1)
        step = op.width // len(parts)
        packed = (f"u64(u{step}({part})) << {i * step}" for i, part in enumerate(parts))
        return f"{op.bits(0)} = {' | '.join(packed)};"
    return f"{op.bits(0)} = {op.value(1) if op.type == 'pred' else op.bits(1)};"


@_handles("selp")
def _select(op):
    return f"{op.bits(0)} = {op.bits(3)} ? {op.bits(1)} : {op.bits(2)};"


@_handles("setp", "set")
def _compare(op):
    relation, unordered = op.modifiers[0], "__builtin_isunordered(a, b)"
    if relation in ("nan", "num"):
        test = "!" * (relation == "num") + unordered
    elif relation.endswith("u"):
        test = f"{unordered} || a {_RELATIONS[relation[:2]]} b"
    else:
        test = "a < b || a > b" if relation == "ne" else f"a {_RELATIONS[relation]} b"
    joined = f" {_LOGIC[op.pick(_LOGIC)]} {op.value(3, 'pred')}" if op.pick(_LOGIC) else ""
    head = f"auto a = {op.value(1)}, b = {op.value(2)}; bool holds = {test};"
    if op.name == "set":
        truth = "0x3f800000" if op.types[0] == "f32" else "~0u"
        return f"{head} {op.bits(0)} = (holds{joined}) ? {truth} : 0;"
    return head + op.assign_pair(f"holds{joined}", f"!holds{joined}")


@_handles("testp")
def _classify(op):
    tests = {"finite": "isfinite", "infinite": "isinf", "notanumber": "isnan", "normal": "isnormal"}
    test = tests.get(op.modifiers[0]) or op.refuse()
    return f"{op.bits(0)} = __builtin_{test}({op.value(1)}) != 0;"


@_handles("cvt")
def _convert(op):
    if len(op.types) != 2 or op.pick(("pack", "relu", "satfinite")):
        op.refuse()
    (target, source), rounding = op.types, op.pick(_ROUNDINGS, "rn")
    if target == "f16x2":
        high, low = (f"half_bits(narrowed({rounding}, {x}, 11, 15))" for x in op.sources())
        return f"{op.bits(0)} = u32({high}) << 16 | {low};"
    value = op.value(1)
    if op.pick(_WHOLE):
        value = f"__builtin_{_WHOLE[op.pick(_WHOLE)]}({value})"
    if target[0] != "f":
        saturates = source[0] == "f" or "sat" in op
        value = f"saturated<{target}>({value})" if saturates else f"{c_type(target)}({value})"
    elif target == "f16" or rounding != "rn":
        value = f"narrowed({rounding}, {value}, {_FORMATS[target]})"
    return op.assign(value, target)


@_handles("cvta")
def _convert_address(op):
    window = f" {'-' if 'to' in op else '+'} shared_window" if "shared" in op else ""
    return op.assign(op.bits(1) + window)


@_handles("ld", "ldu", "st")
def _transfer(op):
    stores = op.name == "st"
    registers, item = op.vector(int(stores)), f"{'s' if op.type[0] == 's' else 'u'}{op.width}"
    unordered = op.pick(("volatile", "relaxed", "acquire", "release"))
    kind = UNORDERED if unordered else WRITE if stores else READ
    address = op.memory(int(not stores), len(registers) * op.width // 8, kind)
    form = "at[{}] = {};" if stores else "{1} = at[{0}];"
    moves = (form.format(i, register) for i, register in enumerate(registers) if register)
    return f"{item}* at = ({item}*){address}; {''.join(moves)}"


@_handles("atom", "red")
def _atomic(op):
    if op.type[0] == "f":
        op.refuse("A floating-point atomic makes a sum depend on the order of arrival.")
    first, item = int(op.name == "atom"), c_type(op.type)
    values = zip("ab", range(first + 1, len(op.operands)), strict=False)
    named = "".join(f", {name} = {op.value(position)}" for name, position in values)
    text = f"{item} *at = ({item}*){op.memory(first, op.width // 8, ATOMIC)}, old = *at{named};"
    return (
        f"{text} *at = {_UPDATES[op.pick(_UPDATES)]}; {op.assign_pair('old', '') if first else ''}"
    )


@_handles("cp")
def _copy(op):
    if "commit_group" in op:
        return "commit_copies();"
    if "wait_group" in op:
        return f"wait_for_copies({op.bits(0)});"
    if "wait_all" in op:
        return "commit_copies(); wait_for_copies(0);"
    if not op.pick(("ca", "cg")):
        op.refuse()
    sizes = f"{op.bits(2)}, {op.bits(min(3, len(op.operands) - 1))}"
    return f"start_copy({op.address(0)}, {op.address(1)}, {sizes}, {op.site()});"


def _collective(op, kind, mask="~0u", value="0", operand="0"):
    return f"warp_collective({kind}, {mask}, {value}, {operand}, {op.site()})"


@_handles("bar", "barrier")
def _barrier(op):
    if "warp" in op:
        return _collective(op, "SYNC", op.bits(0)) + ";"
    if "sync" in op and len(op.operands) == 1:
        return f"block_barrier(false, {op.site()});"
    if "red" not in op or len(op.operands) != 3:
        op.refuse()
    negation = "!" * ("and" in op)
    votes = f"block_barrier({negation}{op.bits(2)}, {op.site()})"
    return op.assign(votes if "popc" in op else f"{negation}!!{votes}")


@_handles("shfl")
def _shuffle(op):
    result = f"shuffled({op.modifiers[1]}, {', '.join(op.sources())}, {op.site()})"
    return f"u64 result = {result}; {op.assign_pair('result', 'result >> 32')}"


@_handles("vote")
def _vote(op):
    def ballot(negation):
        return _collective(op, "BALLOT", op.bits(2), negation + op.bits(1))

    forms = {"ballot": "{0}", "any": "!!{0}", "all": "!{1}", "uni": "!{0} | !{1}"}
    return op.assign(forms[op.modifiers[1]].format(ballot(""), ballot("!")))


@_handles("match")
def _match(op):
    peers = _collective(op, "MATCH", op.bits(2), op.value(1))
    if "any" in op:
        return op.assign(peers)
    text = (
        f"u32 peers = {peers}; bool same = peers == {_collective(op, 'BALLOT', op.bits(2), '1')};"
    )
    return text + op.assign_pair("same ? peers : 0", "same")


@_handles("redux")
def _reduce(op):
    name = op.modifiers[1]
    reduction = (
        f"bit_{name}" if name in _LOGIC else name if name == "add" else f"{name}_{op.type[0]}"
    )
    return op.assign(_collective(op, "REDUCE", op.bits(2), op.bits(1), reduction))


@_handles("ldmatrix")
def _load_matrices(op):
    out = op.vector(0)
    row = f"lane() < {8 * len(out)} ? (u16*){op.memory(1, 16, READ)} : nullptr"
    text = f"MatrixRows rows = {{{len(out)}, {int('trans' in op)}, {row}}};"
    text += _collective(op, "MATRIX_LOAD", value="(u64)&rows") + ";"
    return text + "".join(f"{register} = rows.out[{i}];" for i, register in enumerate(out))


@_handles("mma")
def _multiply_matrices(op):
    shape = re.search(r"\.m(8|16)n8k(\d+)\.row\.col", op.text)
    elements = [{"f16": "f16", "s8": "int8", "u8": "uint8"}.get(kind) for kind in op.types[1:3]]
    if not shape or len(op.types) != 4 or op.width != 32 or None in elements:
        op.refuse()
    parts = ("{" + ", ".join(f"u32({x})" for x in op.vector(at)) + "}" for at in (1, 2, 3))
    text = f"Fragments held = {{{', '.join([*shape.groups(), *elements, *parts])}}};"
    text += _collective(op, "MATRIX_PRODUCT", value="(u64)&held") + ";"
    return text + "".join(f"{register} = held.c[{i}];" for i, register in enumerate(op.vector(0)))


@_handles("bra")
def _branch(op):
    return f"goto {op.body.label(op.operands[0])};"


@_handles("brx")
def _branch_by_index(op):
    labels = map(op.body.label, _OPERAND.findall(op.body.targets[op.operands[1]]))
    cases = "".join(f"case {i}: goto {label};" for i, label in enumerate(labels))
    return f"switch ({op.bits(0)}) {{{cases}}}"


@_handles("call")
def _call(op):
    (name,) = [operand for operand in op.operands if not operand.startswith("(")]
    if name == "__assertfail":
        return f'trap("failed assertion", {op.site()});'
    lists = [at for at, operand in enumerate(op.operands) if operand != name]
    return f"{op.body.label(name)}({', '.join(x for at in lists for x in op.vector(at))});"


@_handles("ret", "exit", "trap")
def _leave(op):
    return f'trap("trap", {op.site()});' if op.name == "trap" else "return;"


@_handles("membar", "fence", "nanosleep", "prefetch")
def _no_effect(op):
    return ""


def translate(op):
    """One line of C++."""
    is_float = op.type[0] == "f"
    if is_float and op.name in _OPERATIONS:
        text = _float_arithmetic(op)
    elif op.name in (table := _FLOAT if is_float else _INTEGER):
        text = _expression(op, table)
    else:
        text = _HANDLERS.get(op.name, Instruction.refuse)(op)
    return f"if ({op.bits(op.guard)}) {{{text}}}" if op.guard else f"{{{text}}}"
