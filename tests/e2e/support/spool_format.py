"""A reader and a writer made from formats/spool/README.md alone, to test it and to craft inputs."""

import struct
import zlib
from dataclasses import dataclass

MAGIC = b"\x89SPOOL\r\n"
MARKER = b"\xf5CHUNK\x9c\x1e"
MASK = 2**64 - 1
WINDOW = 131072
X86_64_SP, X86_64_PC = 7, 16
RUN, EVENT, FORK, EXEC, THREAD_NAME, EXIT, LIVE_PROCESS, LIVE_THREAD = 1, 3, 4, 5, 6, 8, 9, 10
MAP, SAMPLE, SWITCH, GAP, CPU_TIME, FREE, REGION_BEGIN, REGION_END, END = 11, 12, 13, 14, 15, 17, 18, 19, 20
UNSAMPLED, EXIT_STATUS, RECAP = 23, 24, 63
STATE_TYPES = {1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 14, 16, 24}


@dataclass
class Chunk:
    offset: int
    size: int
    kind: int
    records: bytes
    literals: bytes


def expand_repeats(section):
    stored, out = Bytes(section), bytearray()
    while True:
        plain, match = divmod(stored.integer(1), 16)
        out += stored.take(plain + (stored.varint() if plain == 15 else 0))
        if stored.at == len(section):
            return bytes(out)
        distance = stored.integer(2)
        for _ in range(4 + match + (stored.varint() if match == 15 else 0)):
            out.append(out[-distance])


EXPAND = [bytes, lambda section: zlib.decompress(section, -15), expand_repeats]


def chunks(data):
    offset = 64
    while offset + 64 <= len(data):
        marker, _, kind, _, *codecs, size_a, _, size_b, _ = struct.unpack_from("<8sIBBBBIIII", data, offset)
        assert marker == MARKER
        payload = data[offset + 64 : offset + 64 + size_a + size_b]
        assert struct.unpack_from("<II", data, offset + 56) == (
            zlib.crc32(payload),
            zlib.crc32(data[16:32] + data[56:60] + data[offset : offset + 60]),
        )
        stored = zip((payload[:size_a], payload[size_a:]), codecs, strict=True)
        yield Chunk(offset, 64 + len(payload), kind, *(EXPAND[codec](section) for section, codec in stored))
        offset += 64 + len(payload)


class Bytes:
    def __init__(self, data):
        self.data, self.at = data, 0

    def take(self, size):
        self.at += size
        assert self.at <= len(self.data)
        return self.data[self.at - size : self.at]

    def integer(self, size):
        return int.from_bytes(self.take(size), "little")

    def varint(self):
        byte = self.integer(1)
        return byte if byte < 0x80 else byte & 0x7F | self.varint() << 7


def records(chunk):
    """(type, time, pid, tid, the rest) for each record."""
    section, time = Bytes(chunk.records), 0
    while section.at < len(section.data):
        tag = section.varint()
        body = Bytes(section.take(section.varint()))
        step = body.varint()
        time += step >> 1 ^ -(step & 1)
        yield tag >> 1, time, body.varint(), body.varint(), body


def word_hash(value, bits):
    return (value * 0x9E3779B97F4A7C15 & MASK) >> (64 - bits)


class WordDecoder:
    def __init__(self, literals):
        self.literals, self.dictionary, self.prefixes = Bytes(literals), {}, {}

    def words_of(self, token):
        kind, operand = token >> 12, token & 0xFFF
        if kind < 8:
            return [self.dictionary.get(token, 0)]
        if kind == 8:
            word = self.prefixes.get(operand, 0) << 16 | self.literals.integer(2)
            self.dictionary[word_hash(word, 15)] = word
            return [word]
        words = [self.literals.integer({10: 4, 11: 6, 12: 8}[kind]) for _ in range(operand + 1)]
        for word in words[:16]:
            self.dictionary[word_hash(word, 15)] = word
            self.prefixes[word_hash(word >> 16, 12)] = word >> 16
        return words

    def update(self, body, array, at, count):
        end = at + 8 * count
        while at < end:
            token = body.integer(2)
            if token >> 12 == 15:
                at += 8 * (token - 0xF000 + 1)
                continue
            for word in self.words_of(token):
                struct.pack_into("<Q", array, at, word)
                at += 8


def stacks(chunk):
    """(time, stack copy) for each sample of an x86-64 chunk."""
    decoder, registers, windows = WordDecoder(chunk.literals), {}, {}
    for kind, time, _, _, body in records(chunk):
        if kind != SAMPLE:
            continue
        _, _, _, mask, _, _, _, slot, *chain_lengths, size = (body.varint() for _ in range(11))
        known = registers.setdefault(slot, bytearray(35 * 8))
        decoder.update(body, known, 0, mask.bit_count() + 1)
        for length in chain_lengths:
            decoder.update(body, bytearray(8 * length), 0, length)
        if not size:
            yield time, b""
            continue
        position = (mask & (1 << X86_64_SP) - 1).bit_count()
        address = struct.unpack_from("<Q", known, 8 * position)[0] if mask >> X86_64_SP & 1 else 0
        if slot not in windows or address - windows[slot][0] & MASK > WINDOW - size:
            windows[slot] = (address + size + 32768 - WINDOW, bytearray(WINDOW))
        at, window = address - windows[slot][0] & MASK, windows[slot][1]
        decoder.update(body, window, at, size // 8)
        window[at + size - size % 8 : at + size] = decoder.literals.take(size % 8)
        yield time, bytes(window[at : at + size])


def encode(field):
    if isinstance(field, str):
        return field.encode() + b"\0"
    if isinstance(field, bytes):
        return encode(len(field)) + field
    return bytes([field]) if field < 0x80 else bytes([field & 0x7F | 0x80]) + encode(field >> 7)


def sequence(entries):
    out, previous = bytearray(), 0
    for tag, time, rest in entries:
        body = encode((time - previous) << 1 ^ (time - previous) >> 63) + rest
        out += encode(tag) + encode(body)
        previous = time
    return bytes(out)


class Writer:
    """Times are in milliseconds from the origin. Words are written as plain literals."""

    ORIGIN = 10**12

    def __init__(self, segment=0, start=0, version=1, arch=62, identity=b"0123456789abcdef"):
        self.time = self.chunk_start = self.clock(start)
        header = struct.pack(
            "<8sII16sQQQI", MAGIC, version, arch, identity, self.ORIGIN, 10**18, self.time, segment
        )
        self.data = header + struct.pack("<I", zlib.crc32(header))
        self.entries, self.recap, self.events, self.literals = [], [], [], b""
        self.number = self.samples = self.states = 0
        self.add(RUN, start, 0, 0, "prog", "host", "6.1", "perf", "", 65528, 0)

    def clock(self, ms):
        return self.ORIGIN + round(ms * 10**6)

    def add(self, kind, ms, pid, tid, *fields, must_understand=False, raw=b""):
        self.time = self.clock(ms)
        rest = b"".join(map(encode, (pid, tid, *fields))) + raw
        self.entries.append((2 * kind + must_understand, self.time, rest))

    def event(self, number, name, unit="nanoseconds", flags=0):
        self.events.append(b"".join(map(encode, (0, 0, number, name, unit, flags))))

    def map(self, ms, pid, start, path):
        self.add(MAP, ms, pid, pid, start, 0x1000, 0, path, path.encode()[-20:], 0, 0, 0, 0)

    def sample(
        self,
        ms,
        pid,
        tid,
        pc,
        event=0,
        weight=10**6,
        heap=(0, 0),
        trailer=b"",
        sp=0x7FFC0000,
        stack=b"",
        flags=0,
    ):
        fields = (event, flags, weight, 1 << X86_64_SP | 1 << X86_64_PC, *heap, 1, 0, 0, 0, len(stack))
        tokens = b"".join(struct.pack("<H", 0xC000 + count - 1) for count in (3, len(stack) // 8) if count)
        self.add(SAMPLE, ms, pid, tid, *fields, raw=tokens + trailer)
        self.literals += struct.pack("<3Q", sp, pc, pc) + stack

    def flush(self, codec=0, claimed_size=None):
        """Ends a chunk, and returns the offset of its payload."""
        recap = b"".join(map(encode, (0, 0, len(self.recap), sequence(self.recap))))
        preamble = [
            (2 * RECAP, self.chunk_start, recap),
            *((2 * EVENT, self.chunk_start, e) for e in self.events),
        ]
        section = sequence(preamble + self.entries)
        sizes = (len(section), claimed_size or len(section), len(self.literals), len(self.literals))
        counts = (self.time, self.samples, self.states, zlib.crc32(section + self.literals))
        header = struct.pack("<8sIBBBBIIIIQQQI", MARKER, self.number, 0, 0, codec, 0, *sizes, *counts)
        self.data += header + struct.pack("<I", zlib.crc32(self.data[16:32] + self.data[56:60] + header))
        offset = len(self.data)
        self.data += section + self.literals
        self.recap = [entry for entry in self.entries if entry[0] // 2 in STATE_TYPES]
        self.number += 1
        self.samples += sum(entry[0] == 2 * SAMPLE for entry in self.entries)
        self.states += len(self.recap)
        self.entries, self.literals, self.chunk_start = [], b"", self.time
        return offset

    def finish(self, ms):
        self.add(END, ms, 0, 0)
        self.flush()
        return self.data


def damaged(data, *offsets):
    changed = bytearray(data)
    for offset in offsets:
        changed[offset] ^= 0x55
    return bytes(changed)
