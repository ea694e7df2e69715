"""Advice names only what would help."""

from recording import install


def test_advice_after_a_refusal_by_seccomp_names_neither_root_nor_a_higher_rate(space):
    space.build("gcc -O2 -static $SRC/agent/fragile.c -o static")
    space.run(install(space, "agent/forbid.c"), space.sp_rec, "./static")
    space.analyze("raw.bin")
    advice = dict(space.open().rows("SELECT kind, advice FROM diagnostics"))
    assert "--backend perf" in advice["unsampled_cpu_time"]
    assert "root" not in advice["unsampled_cpu_time"]
    assert "-F" not in advice["no_samples"]
