#!/usr/bin/env python3
"""Starts sp-fleet, by itself or under spark-submit."""

import sys
from pathlib import Path

if __name__ == "__main__":
    home = Path(__file__).resolve().parent
    sys.path.insert(0, str(home / "sp_fleet.zip"))
    from sp_fleet.cli import main

    sys.exit(main("@PROJECT_VERSION@", home.parent.parent / "bin"))
