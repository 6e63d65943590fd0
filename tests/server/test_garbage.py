import subprocess
import sys

PROGRAM = """
import gc, sys
from webhook.server.garbage import freeze_survivors

freeze_survivors()
before = sys.getallocatedblocks()
for _ in range(60):
    cycles = [[] for _ in range(50_000)]
    for each in cycles:
        each.append(each)
print(sys.getallocatedblocks() - before)
"""


def test_cycles_that_die_after_they_were_frozen_are_collected_in_the_end():
    printed = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True)

    assert int(printed.stdout) < 1_000_000  # of the six million that it made
