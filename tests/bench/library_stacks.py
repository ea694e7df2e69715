#!/usr/bin/env python3
"""The share of whole stacks in real libraries with hand-written assembly, plain and with --scrub.

Run it as root. It takes about a minute, and installs its packages.
"""

import argparse
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from measuring import HERE, ROOT, SP_ANALYZE, SP_REC


class Program(NamedTuple):
    command: str
    preparation: str = ""


PICTURES = "ffmpeg -v error -y -f lavfi -i testsrc2=size=640x360,noise=alls=12:allf=t -pix_fmt yuv420p"
VIDEO = f"[ -e in.y4m ] || {PICTURES} -frames 60 in.y4m"
LIBRARIES = (
    "[ -e libraries ] || gcc -O2 $W/libraries.c -o libraries -lgmp -lopenblas -lsodium -lgcrypt -lnettle"
)
DATABASE = "GO111MODULE=off GOPATH=/usr/share/gocode go build -tags libsqlite3 -o database $W/database.go"
BOLT = """g++ -O2 -Wl,-q $W/native.cpp -o original
perf record -q --no-bpf-event -e cpu-clock -o bolt.data ./original 5 >/dev/null
/usr/lib/llvm-16/bin/perf2bolt -nl -p bolt.data -o counts original >/dev/null
llvm-bolt-16 original -o bolted -data counts -reorder-blocks=ext-tsp -split-functions >/dev/null"""
PROGRAMS = {
    "OpenSSL AES-GCM": Program("openssl speed -seconds 1 -bytes 16384 -evp aes-128-gcm"),
    "OpenSSL ChaCha20": Program("openssl speed -seconds 1 -bytes 16384 -evp chacha20-poly1305"),
    "OpenSSL SHA-512": Program("openssl speed -seconds 1 -bytes 16384 sha512"),
    "OpenSSL RSA": Program("openssl speed -seconds 1 rsa2048"),
    "OpenSSL ECDH": Program("openssl speed -seconds 1 ecdhp256 ecdhx25519"),
    "GMP": Program("./libraries gmp", LIBRARIES),
    "OpenBLAS": Program("./libraries openblas", LIBRARIES),
    "libsodium": Program("./libraries sodium", LIBRARIES),
    "libgcrypt": Program("./libraries gcrypt", LIBRARIES),
    "Nettle": Program("./libraries nettle", LIBRARIES),
    "x264": Program("x264 --quiet --preset slow -o out.264 in.y4m", VIDEO),
    "x265": Program("ffmpeg -v error -y -i in.y4m -c:v libx265 -preset fast out.mkv", VIDEO),
    "FFmpeg": Program(
        "ffmpeg -v error -stream_loop 9 -i in.mkv -s 800x450 -c:v mpeg4 -f null -",
        f"{PICTURES} -frames 60 -c:v libx264 in.mkv",
    ),
    "dav1d": Program(
        "sh -c 'for i in $(seq 20); do dav1d -q -i in.ivf --muxer null; done'",
        f"{PICTURES} -frames 60 -c:v libsvtav1 -preset 10 -crf 25 in.ivf",
    ),
    "libjpeg-turbo": Program(
        "sh -c 'for i in 1 2 3 4 5 6; do cjpeg in.ppm | djpeg >/dev/null; done'",
        f"{PICTURES} -frames 1 -s 6000x4000 -pix_fmt rgb24 in.ppm",
    ),
    "musl": Program("./sorting", "musl-gcc -O2 -static -s $W/sorting.c -o sorting"),
    "BOLT": Program("./bolted 30", BOLT),
    "C from Go": Program("./cgo", "go build -o cgo $W/../../programs/stacks/cgo.go"),
    "C from Go, stripped": Program(
        "./cgo-s", "go build -ldflags='-s -w' -o cgo-s $W/../../programs/stacks/cgo.go"
    ),
    "zlib from Go": Program("./compress", "go build -o compress $W/compress.go"),
    "SQLite from Go": Program("./sqlite", "go build -o sqlite $W/sqlite.go"),
    "go-sqlite3": Program("./database 1", DATABASE),
    "go-sqlite3, four goroutines": Program("./database 4", DATABASE),
    "gofmt": Program("sh -c 'gofmt -l $(go env GOROOT)/src/net/ $(go env GOROOT)/src/crypto/'"),
}


def shell(script: str, directory: Path) -> None:
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(directory), "W": str(HERE / "workloads")}
    done = subprocess.run(["sh", "-ec", script], cwd=directory, env=environment, capture_output=True)
    if done.returncode:
        raise SystemExit(f"{script}\n{done.stderr.decode()}")


def whole_share(name: str, options: str, directory: Path) -> str:
    stem = (name + options).replace(" ", "_")
    shell(f"{SP_REC} -F 1999 {options} -o {stem}.bin -- {PROGRAMS[name].command}", directory)
    shell(f"{SP_ANALYZE} {stem}.bin --db {stem}.sqlite", directory)
    with closing(sqlite3.connect(directory / f"{stem}.sqlite")) as database:
        query = "SELECT avg(unwind = 'complete'), count(*) FROM samples WHERE unwind <> 'unsampled'"
        share, count = database.execute(query).fetchone()
    return f"{share:.1%} of {count:,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the programs' names (default: all)")
    parser.add_argument("--directory", type=Path, help="keep the recordings here")
    options = parser.parse_args()
    subprocess.run([ROOT / "examples/install-packages", HERE / "library_packages.txt"], check=True)
    with tempfile.TemporaryDirectory() as temporary:
        directory = options.directory or Path(temporary)
        directory.mkdir(exist_ok=True)
        print("| Program | Whole stacks | With `--scrub` |\n|---|---|---|")
        for name, program in PROGRAMS.items():
            if options.names and not any(part in name for part in options.names):
                continue
            shell(program.preparation, directory)
            shares = [whole_share(name, scrub, directory) for scrub in ("", "--scrub")]
            print(f"| {name} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
