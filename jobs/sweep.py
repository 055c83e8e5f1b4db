"""`raypipe sweep` as a Ray job: ray job submit -- python jobs/sweep.py pose|digits|web [OPTIONS]"""

from raypipe.cli.console import run_job
from raypipe.cli.studies import sweep

if __name__ == "__main__":
    run_job(sweep)
