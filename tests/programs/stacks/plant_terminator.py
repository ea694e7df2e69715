"""Turns the first FDE of a program's .eh_frame into a terminator, as BOLT leaves one there."""

import re
import subprocess
import sys

path = sys.argv[1]
sections = subprocess.check_output(["readelf", "-SW", path], text=True)
start = int(re.search(r"\.eh_frame +\w+ +\w+ (\w+)", sections)[1], 16)
entries = subprocess.check_output(["readelf", "--debug-dump=frames", path], text=True)
offset = int(re.search(r"^(\w+) \w+ \w+ FDE", entries, re.M)[1], 16)
with open(path, "r+b") as program:
    program.seek(start + offset)
    program.write(bytes(4))
