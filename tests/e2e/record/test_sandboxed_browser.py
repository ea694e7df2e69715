"""The agent inside the real Chromium, whose sandbox works only for an ordinary user."""

import pytest
from harness import need

PAGE = """<body><script>
let sum = 0;
for (let i = 0; i < 2e7; i++) sum += i;
document.body.textContent = `sum ${sum}`;
</script>"""


@pytest.mark.plain_build
def test_no_process_of_chromium_is_killed_by_its_sandbox(space):
    need("chromium")
    (space / "page.html").write_text(PAGE)
    space.become_ordinary_user()
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    browser = ["chromium", "--headless", "--disable-gpu", *offline, "--user-data-dir=profile", "--dump-dom"]
    page = (space / "page.html").as_uri()
    # A browser whose children crash starts new ones for ever.
    deadline = ["timeout", "--signal=KILL", "120"]
    result = space.run(space.sp_rec, "--backend", "signal", "--heap", *deadline, *browser, page)
    assert "sum 199999990000000" in result.stdout
    assert "seccomp-bpf failure" not in result.stderr
    assert not list(space.path.rglob("*.dmp"))

    space.analyze("raw.bin")
    database = space.open()
    assert "chromium" in database.column("SELECT subject FROM diagnostics WHERE kind = 'sandboxed'")
    counted = database.value("SELECT cpu_time_ns FROM runs")
    assert database.value("SELECT sum(weight) FROM cpu_samples") == pytest.approx(counted, rel=0.1)
