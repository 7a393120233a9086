"""`python stopwatch.py COUNT INPUT ARGV...` runs a program COUNT times, and prints the seconds that each run took.

It is a program of its own so that a peer can be shut off from the network without paying for that in its time.
"""

import subprocess
import sys
from time import perf_counter

if __name__ == "__main__":
    count, given, *argv = sys.argv[1:]
    for _ in range(int(count)):
        began = perf_counter()
        done = subprocess.run(argv, input=given.encode(), capture_output=True)
        print(perf_counter() - began)
        if done.returncode:
            sys.exit((done.stderr or done.stdout).decode(errors="replace"))
