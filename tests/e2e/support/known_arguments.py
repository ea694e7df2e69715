"""Writes programs in which every call has known arguments.

Each function is called from one place, with values that never change but that the compiler cannot
foresee. The functions are short, so samples land in prologues, epilogues and calls too. A twin of the
program prints every value once: that is the truth. A function may change the parameters whose names
start with "m", and no others."""

import random
from typing import NamedTuple

FUNCTIONS = 24


class Language(NamedTuple):
    types: list
    prelude: str
    cast: str
    function: str
    parameter: str
    attributes: list
    show: str
    branches: list
    main: str


C = Language(
    types=["int", "long", "unsigned", "unsigned long", "short", "unsigned char", "bool", "enum mode", "pair"],
    prelude="""#include <stdbool.h>
#include <stdio.h>
#include <time.h>
enum mode { BACK = -2, IDLE = 1, FAST = 300 };
typedef struct { long first; int second, third; } pair;
static volatile long seed = -0x123456789abcdef, sink;
static inline long opaque(void) { return seed; }
static inline void keep(long value) { sink = value; }
static inline enum mode mode_of(long n) { return n & 1 ? BACK : n & 2 ? IDLE : FAST; }
static inline pair pair_of(long n) { return (pair){n, (int)(n >> 3), (int)(n >> 9)}; }
static __attribute__((noinline, cold)) void tell(const char *name, long value)
{ printf("%s %ld\\n", name, value); }
""",
    cast="({type})({value})",
    function="{attribute} long {name}({parameters})\n{{\n{body}\n}}\n",
    parameter="{type} {name}",
    attributes=["__attribute__((noinline))"] * 2
    + ["static __attribute__((noinline))", "static inline __attribute__((always_inline))"],
    show='tell("{label}", {value});',
    branches=[
        "if (opaque() & 4) keep({0}); else keep({1} + 1);",
        "for (int i = 0; i < (opaque() & 3); i++) keep({0} * i);",
        "switch (opaque() & 7) {{ case 0: keep({0}); case 1: keep({1} ^ 5); break; case 2: keep(7); break;"
        " case 3: keep({0} * 3); break; case 5: keep({1} / 3); break; case 6: keep(opaque()); }}",
    ],
    main="""__attribute__((noinline)) void run_probes(void) {{ keep({call}); }}
int main(void)
{{
    bool telling = {tells};
    do
        for (int i = 0; i < (telling ? 1 : 5000); i++) run_probes();
    while (!telling && clock() < CLOCKS_PER_SEC / {share});
}}
""",
)

RUST = Language(
    types=["i32", "i64", "u32", "u64", "i16", "u8", "bool", "Mode", "Pair"],
    prelude="""#![allow(warnings)]
#[derive(Clone, Copy)] #[repr(i32)] pub enum Mode { BACK = -2, IDLE = 1, FAST = 300 }
#[derive(Clone, Copy)] pub struct Pair { first: i64, second: i32 }
static mut SEED: i64 = -0x123456789abcdef;
static mut SINK: i64 = 0;
fn opaque() -> i64 { unsafe { std::ptr::read_volatile(&SEED) } }
fn keep(value: i64) { unsafe { std::ptr::write_volatile(&mut SINK, value) } }
fn mode_of(n: i64) -> Mode { [Mode::BACK, Mode::IDLE, Mode::FAST, Mode::BACK][(n & 3) as usize] }
fn pair_of(n: i64) -> Pair { Pair { first: n, second: (n >> 3) as i32 } }
#[inline(never)] #[cold] fn tell(name: &str, value: i64) { println!("{} {}", name, value); }
extern "C" { fn clock() -> i64; }
""",
    cast="(({value}) as {type})",
    function="{attribute}\nfn {name}(\n{parameters}\n) -> i64 {{\n{body}\n}}\n",
    parameter="mut {name}: {type}",
    attributes=["#[inline(never)]"] * 3 + ["#[inline(always)]"],
    show='tell("{label}", {value});',
    branches=[
        "if opaque() & 4 != 0 {{ keep({0}) }} else {{ keep({1} ^ 1) }}",
        "for i in 0..(opaque() & 3) {{ keep({0} ^ i) }}",
    ],
    main="""#[no_mangle] #[inline(never)] pub fn run_probes() {{ keep({call}); }}
fn main() {{
    let telling = {tells};
    loop {{
        for _ in 0..(if telling {{ 1 }} else {{ 2000 }}) {{ run_probes(); }}
        if telling || unsafe {{ clock() }} > 1000000 / {share} {{ break; }}
    }}
}}
""",
)


class Writer:
    def __init__(self, language, seed, tells):
        self.language, self.random, self.text, self.count = language, random.Random(seed), "", 0
        self.tells = tells
        self.long = language.types[1]

    def cast(self, value, type):
        return self.language.cast.format(value=value, type=type)

    def convert(self, value, type):
        conversions = {
            "bool": f"(({value}) & 8) != 0",
            "mode": f"mode_of({value})",
            "pair": f"pair_of({value})",
        }
        return conversions.get(type.split()[-1].lower()) or self.cast(value, type)

    def fields(self, name, type):
        if type.lower() != "pair":
            return [name]
        return [
            f"{name}.{member}" for member in ("first", "second", "third") if member in self.language.prelude
        ]

    def argument(self, type, parameters):
        """Passed on as it is, computed from another, a constant, or read from memory."""
        same = [name for name, its_type in parameters if its_type == type]
        kind = self.random.choice(["same", "same", "computed", "computed", "constant", "memory"])
        if kind == "same" and same:
            return self.random.choice(same)
        number = self.random.randrange(1, 100000)
        if kind == "constant":
            return self.convert(self.cast(number, self.long), type)
        source = "opaque()"
        if kind != "memory" and parameters:
            source = self.cast(self.random.choice(self.fields(*self.random.choice(parameters))), self.long)
        operation = self.random.choice(["", f"+ {number}", f"^ {number}", ">> 3", "/ 7", f"- {number}"])
        return self.convert(f"{source} {operation}", type)

    def call(self, budget, callers_parameters):
        """Writes a function and those below it, and gives the call."""
        self.count += 1
        name = f"probe{self.count}"
        types = self.random.choices(self.language.types, k=self.random.choice([1, 2, 3, 4, 5, 8]))
        parameters = [(f"{self.random.choice('aam')}{i}", type) for i, type in enumerate(types)]
        values = [field for parameter in parameters for field in self.fields(*parameter)]
        body = [
            self.language.show.format(label=f"{name} {value}", value=self.cast(value, self.long))
            for value in values
            if self.tells
        ]
        # No two functions are alike, or the compiler would fold them into one.
        body.append(f"keep({self.count});")
        steps = 0
        while budget > 0 or steps < 2:
            steps += 1
            used, type = self.random.choice(parameters)
            if used.startswith("m") and self.random.random() < 0.5:
                body.append(f"{used} = {self.argument(type, parameters)};")
            body.append(f"keep({self.cast(self.random.choice(self.fields(used, type)), self.long)});")
            if self.random.random() < 0.4:
                operands = (self.cast(value, self.long) for value in self.random.choices(values, k=2))
                body.append(self.random.choice(self.language.branches).format(*operands))
            if budget > 0:
                part = self.random.randint(1, budget)
                budget -= part
                is_tail = not budget and self.random.random() < 0.4
                call = self.call(part - 1, parameters)
                body.append(f"return {call};" if is_tail else f"keep({call});")
        body.append(f"return {self.cast(self.random.choice(values), self.long)};")
        text = self.language.function.format(
            attribute=self.random.choice(self.language.attributes),
            name=name,
            parameters=",\n".join(self.language.parameter.format(name=n, type=t) for n, t in parameters),
            body="\n".join(body),
        )
        # Every third is on one line, so that no second line shows where its prologue ends.
        self.text += text if int(name.removeprefix("probe")) % 3 else text.replace("\n", " ") + "\n"
        return f"{name}({', '.join(self.argument(type, callers_parameters) for type in types)})"


def write_program(language, seed, tells=False, share=20):
    """It runs for a `share`th of a second, unless it `tells`."""
    writer = Writer(language, seed, tells)
    call = writer.call(FUNCTIONS, [])
    return (
        language.prelude
        + writer.text
        + language.main.format(call=call, share=share, tells=str(tells).lower())
    )


def check_values(database, told):
    """Gives the wrong values, and the number of rows and of known ones. `told` is the truth."""
    truth = {(function, name): int(value) for function, name, value in map(str.split, told.splitlines())}
    enumerators = {"BACK": -2, "IDLE": 1, "FAST": 300}
    wrong, rows, known = [], 0, 0
    for function, name, value, moment, count in database.execute(
        "SELECT function, name, value, moment, count(*) FROM argument_values GROUP BY 1, 2, 3, 4"
    ):
        expected = truth[function.split("::")[-1], name]
        rows += count
        if value is None:
            continue
        known += count
        may_differ = name.startswith("m") and moment == "sample"
        if (int(enumerators.get(value, value)) - expected) % 2**64 and not may_differ:
            wrong.append((function, name, value, moment, count, expected))
    return wrong, rows, known
