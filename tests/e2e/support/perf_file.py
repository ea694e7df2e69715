"""Builds perf.data files, for what the installed perf or this machine cannot record."""

import struct

IP, TID, TIME, READ, CALLCHAIN, CPU, PERIOD = 1, 2, 4, 16, 32, 128, 256
RAW, REGS_USER, STACK_USER, IDENTIFIER = 1 << 10, 1 << 12, 1 << 13, 1 << 16
HARDWARE, SOFTWARE = 0, 1
CPU_CLOCK, TASK_CLOCK, PAGE_FAULTS, DUMMY, BPF_OUTPUT = 0, 1, 2, 9, 10
KERNEL, USER = 1, 2
EXCLUDE_USER, EXCLUDE_KERNEL = 1 << 4, 1 << 5
PID = 100


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def padded(text):
    return text.encode() + bytes(8 - len(text.encode()) % 8)


def string(text):
    return struct.pack("<I", len(padded(text))) + padded(text)


def record(kind, body=b"", misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


ROUND = record(68)


def event(kind=SOFTWARE, config=CPU_CLOCK, extra=0, read_format=0, registers=0, monotonic=False, flags=0):
    """Its records have the fields that the functions below write, and `extra` ones after those."""
    sample_type = IDENTIFIER | IP | TID | TIME | CPU | PERIOD | extra
    flags |= 1 << 12 | 1 << 18 | monotonic << 25
    attr = struct.pack("<IIQQQQQ", kind, 128, config, 1000, sample_type, read_format, flags)
    return (attr + bytes(32) + struct.pack("<QIi", registers, 64, 1)).ljust(128, b"\0")


def sample(time, ip=0x1000, *, pid=PID, cpu=0, id=1, mode=USER, rest=b""):
    return record(9, words(id, ip, pid << 32 | pid, time, cpu, 1000) + rest, mode)


def side_record(kind, body, time, *, misc=0, cpu=0):
    return record(kind, body + words(PID << 32 | PID, time, cpu, 1 if time else 0), misc)


def comm(time, name, pid=PID, tid=None, exec=False):
    return side_record(3, struct.pack("<II", pid, tid or pid) + padded(name), time, misc=exec << 13)


def fork(time, pid, parent):
    return side_record(7, struct.pack("<4IQ", pid, parent, pid, parent, time), time)


def exit_of(time, pid=PID):
    return side_record(4, struct.pack("<4IQ", pid, 1, pid, 1, time), time)


def ksymbol(time, start, size, name, unregister=False):
    return side_record(17, struct.pack("<QIHH", start, size, 1, unregister) + padded(name), time)


def deferred_chain(time, cookie, *addresses):
    return side_record(22, words(cookie, len(addresses), *addresses), time, misc=USER)


def mmap(time, path, start=0x1000, size=0x1000, offset=0, *, pid=PID, inode=0, build_id=b"", mode=USER):
    identity = struct.pack("<I20s", len(build_id), build_id) if build_id else words(0, inode, 0)
    body = struct.pack("<IIQQQ", pid, pid, start, size, offset) + identity + words(5) + padded(path)
    return side_record(10, body, time, misc=mode | bool(build_id) << 14)


def mmap_with_leaked_flag(time, path, major, minor, inode):
    body = struct.pack("<IIQQQIIQQ", PID, PID, 0x1000, 0x1000, 0, major, minor, inode, 0)
    return side_record(10, body + words(5) + padded(path), time, misc=USER | 1 << 14)


def event_names(*names):
    """The feature that names the events."""
    described = (bytes(128) + struct.pack("<I", 0) + string(name) for name in names)
    return {12: struct.pack("<II", len(names), 128) + b"".join(described)}


def lost(time, count, cpu=0):
    return side_record(2, words(1, count), time, cpu=cpu)


def lost_in_all(count):
    return side_record(13, words(count), 0)


def throttle(time, begins):
    return side_record(5 if begins else 6, words(time, 1, 1), time)


def build_id(path, id):
    return record(67, struct.pack("<i20sI", -1, id, len(id)) + padded(path), USER | 1 << 15)


def compressed(data, kind, piece=100):
    """One endless zstd frame of stored blocks, cut anywhere, as perf cuts it."""
    blocks = [data[start : start + 1000] for start in range(0, len(data), 1000)]
    stream = b"\x28\xb5\x2f\xfd\x00\x58" + b"".join((len(b) << 3).to_bytes(3, "little") + b for b in blocks)
    pieces = [stream[start : start + piece] for start in range(0, len(stream), piece)]
    return [
        record(81, p) if kind == 81 else record(83, words(len(p)) + p + bytes(-len(p) % 8)) for p in pieces
    ]


def machine(host="elsewhere", arch="x86_64"):
    return {3: string(host), 6: string(arch)}


def file_mode(records, events=None, features=None, finished=True):
    """Event N, counting from 1, has the ID N."""
    events, data = events or [event()], b"".join(records)
    features = dict(sorted((machine() if features is None else features).items()))
    ids = words(*range(1, len(events) + 1))
    attrs = b"".join(attr + words(104 + 8 * number, 8) for number, attr in enumerate(events))
    start = 104 + len(ids) + len(attrs)
    header = b"PERFILE2" + words(104, 144, 104 + len(ids), len(attrs), start, len(data) * finished, 0, 0)
    header += sum(1 << feature for feature in features).to_bytes(32, "little")
    table, offset = b"", start + len(data) + 16 * len(features)
    for content in features.values():
        table += words(offset, len(content))
        offset += len(content)
    return header + ids + attrs + data + (table + b"".join(features.values())) * finished


def pipe_mode(records, events=None, features=None):
    attrs = [record(64, attr + words(number)) for number, attr in enumerate(events or [event()], 1)]
    described = [record(80, words(number) + content) for number, content in (features or machine()).items()]
    return b"PERFILE2" + words(16) + b"".join(attrs + described + records)
