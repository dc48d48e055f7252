import sys

from trainplan.cli import run_program

sys.exit(run_program())
