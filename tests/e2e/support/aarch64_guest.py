"""Cross-builds the recorder, and runs it in a QEMU guest with Debian's arm64 kernel."""

import base64
import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from harness import BUILD, ROOT, cannot_run, need

CACHE = BUILD / "aarch64"
CROSS_LIBC = Path("/usr/aarch64-linux-gnu/lib")
COMPILER = "aarch64-linux-gnu-gcc"
KERNEL = "linux-image-cloud-arm64"  # it depends on the current one
MARK = b"-----results-----"

INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin:/opt/bin HOME=/tmp
mount -t proc proc /proc; mount -t devtmpfs dev /dev; mount -t sysfs sys /sys
chmod 755 /; chmod 1777 /tmp /results; cd /results
sh /script >log 2>&1
dmesg -n 1
echo {MARK.decode()}; tar cz . | base64; echo {MARK.decode()}
poweroff -f
"""


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, **options)
    assert done.returncode == 0, os.fsdecode(done.stdout[-2000:] + done.stderr[-2000:])
    return done.stdout


def unpack_packages(packages, state, destination):
    """Unpacks Debian's arm64 packages. apt keeps its state in `state`, so the host's is untouched."""
    shutil.rmtree(state, ignore_errors=True)
    for folder in ("lists/partial", "cache/archives/partial"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    settings = ["APT::Architecture=arm64", "APT::Architectures::=arm64", "Acquire::Languages=none"]
    settings += [
        f"Dir::State::Lists={state}/lists",
        f"Dir::Cache={state}/cache",
        f"Dir::State::status={state}/status",
    ]
    options = [word for setting in settings for word in ("-o", setting)]
    run("apt-get", *options, "update")
    if KERNEL in packages:
        needs = run("apt-cache", *options, "depends", KERNEL, text=True).split()
        packages = [*packages, needs[needs.index("Depends:") + 1]]
    run("apt-get", *options, "download", *packages, cwd=state)
    for package in state.glob("*.deb"):
        run("dpkg-deb", "-x", package, destination)
    shutil.rmtree(state)


def arm64_packages():
    """The unpacked kernel, busybox and zlib."""
    unpacked, partial = CACHE / "packages", CACHE / "partial"
    if not unpacked.exists():
        unpack_packages([KERNEL, "busybox-static", "zlib1g", "zlib1g-dev"], CACHE / "apt", partial)
        shutil.rmtree(partial / "lib/modules", ignore_errors=True)
        partial.rename(unpacked)
    return unpacked


def need_cross_compiler():
    need(COMPILER)
    if not (CROSS_LIBC / "libc.so").exists():
        cannot_run("needs libc6-dev-arm64-cross")


def install_recorder(packages, prefix):
    build, zlib = CACHE / "build", next(packages.rglob("libz.so.1"))
    settings = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_C_COMPILER": COMPILER,
        "ZLIB_INCLUDE_DIR": packages / "usr/include",
        "ZLIB_LIBRARY": zlib,
        "SP_RECORDER_ONLY": "ON",
        "SP_WERROR": "ON",
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    run("cmake", "-S", ROOT, "-B", build, "-G", "Ninja", *definitions)
    run("cmake", "--build", build, "-j", "2", "--", "--quiet")
    shutil.copytree(build / "bin", prefix / "bin", dirs_exist_ok=True)
    return zlib


def prepare(root):
    """Makes the guest's file system, which also serves the analysis as its sysroot."""
    need_cross_compiler()
    need("qemu-system-aarch64", "cpio", "apt-get", "cmake", "ninja")
    packages = arm64_packages()
    for folder in ("bin", "dev", "etc", "lib", "proc", "results", "sys", "tmp"):
        (root / folder).mkdir(parents=True)
    zlib = install_recorder(packages, root / "opt")
    for library in (zlib, CROSS_LIBC / "ld-linux-aarch64.so.1", CROSS_LIBC / "libc.so.6"):
        shutil.copy(library, root / "lib")
    shutil.copy(next(packages.rglob("bin/busybox")), root / "bin")
    (root / "etc/passwd").write_text("root:x:0:0::/tmp:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)


def boot(root, script, results):
    """Runs the script as root, and copies what it leaves in its directory to `results`."""
    (root / "script").write_text(script)
    initrd = root.parent / "initrd"
    initrd.write_bytes(run("sh", "-c", "find . | cpio --quiet -o -H newc -R 0:0", cwd=root))
    machine = "-M virt -cpu max,pauth-impdef=on -smp 2 -m 512 -nic none -nographic -no-reboot".split()
    # The guest's clock counts instructions, so a busy host costs it no samples. This also puts both
    # CPUs on one thread: on two, QEMU 7.2 can miss a patch to the kernel, and events stop counting.
    machine += ["-icount", "shift=3,sleep=off"]
    kernel = next(arm64_packages().glob("boot/vmlinuz-*"))
    files = ["-kernel", kernel, "-initrd", initrd, "-append", "console=ttyAMA0 quiet panic=-1"]
    console = run("qemu-system-aarch64", *machine, *files, stdin=subprocess.DEVNULL, timeout=300)
    assert console.count(MARK) == 2, console[-3000:]
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(console.split(MARK)[1]))) as archive:
        for member in archive:
            if member.isfile():
                (results / Path(member.name).name).write_bytes(archive.extractfile(member).read())
