"""Runs inside gdb. It steps through one call of run_probes, and writes steps.json: the mappings, and at
every instruction the registers, the stack, and some of the arguments as gdb sees them."""

import json

import gdb

REGISTERS = ["rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", "rip", *(f"r{n}" for n in range(8, 16))]
MOST_STEPS = 600
ASKED_EVERY = 20  # gdb is slow to give arguments


def register(name):
    return int(gdb.newest_frame().read_register(name).cast(word))


def scalars(name, value):
    if value.type.strip_typedefs().code == gdb.TYPE_CODE_STRUCT:
        for field in value.type.fields():
            yield from scalars(f"{name}.{field.name}", value[field])
    elif not value.is_optimized_out:
        yield name, int(value)


def arguments():
    found, frame = [], gdb.newest_frame()
    while frame:
        if "probe" in (frame.name() or "") and frame.type() != gdb.TAILCALL_FRAME:
            block = frame.block()
            while not block.function:
                block = block.superblock
            for symbol in (symbol for symbol in block if symbol.is_argument):
                try:
                    found += [(frame.name(), *pair) for pair in scalars(symbol.name, symbol.value(frame))]
                except gdb.error:
                    pass
        frame = frame.older()
    return found


def mappings():
    with open(f"/proc/{gdb.selected_inferior().pid}/maps") as lines:
        for span, mode, offset, _, inode, *path in map(str.split, lines):
            yield *(int(n, 16) for n in (*span.split("-"), offset)), mode, int(inode), " ".join(path)


gdb.execute("set auto-solib-add off")
gdb.execute("break run_probes")
gdb.execute("run")
word = gdb.selected_inferior().architecture().integer_type(64)
mapped = list(mappings())
stack_top = next(end for _, end, *_, path in mapped if path == "[stack]")
steps = []
while gdb.selected_frame().type() == gdb.INLINE_FRAME:
    gdb.execute("up-silently")
return_address = gdb.selected_frame().older().pc()
while len(steps) < MOST_STEPS and register("rip") != return_address:
    sp = register("rsp")
    stack = gdb.selected_inferior().read_memory(sp, min(4096, stack_top - sp) & ~7)
    asked = arguments() if len(steps) % ASKED_EVERY == 0 else []
    steps.append(([register(name) % 2**64 for name in REGISTERS], bytes(stack).hex(), asked))
    gdb.execute("stepi", to_string=True)
with open("steps.json", "w") as output:
    json.dump({"mappings": mapped, "steps": steps}, output)
gdb.execute("kill")
