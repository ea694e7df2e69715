"""More libraries than descriptors."""

import pytest
from harness import need

LIBRARIES = 100
PLUGIN = "void spin(void) { for (volatile long i = 0; i < 5000000; i++); }"
PROGRAM = """#include <dlfcn.h>
int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        ((void (*)(void))dlsym(dlopen(argv[i], RTLD_NOW), "spin"))();
}"""


@pytest.mark.parametrize(("limit", "options"), [("-Sn 32", ""), ("-n 48", ""), ("-n 48", "--embed")])
def test_every_library_is_named_under_a_low_limit(space, limit, options):
    need("gcc", "ld")
    (space / "plugin.c").write_text(PLUGIN)
    (space / "prog.c").write_text(PROGRAM)
    space.build(
        "gcc -O2 prog.c -o prog && gcc -O2 -fPIC -c plugin.c && "
        f"for i in $(seq {LIBRARIES}); do ld -shared --build-id=uuid plugin.o -o l$i.so; done"
    )
    record = f"{space.sp_rec} -q --backend signal {options} ./prog ./l*.so"
    space.run("sh", "-ec", f"ulimit {limit}; {record}; {space.sp_analyze} raw.bin --jobs 8")
    database = space.open()
    assert not database.rows("SELECT kind, subject FROM diagnostics WHERE kind LIKE '%binary%'")
    assert database.value("SELECT count(DISTINCT module) FROM stack_frames WHERE function = 'spin'") >= 5
