"""`raypipe pose train` as a Ray job: ray job submit -- python jobs/sampleahead_pascal3d.py [OPTIONS]"""

from raypipe.cli.console import run_job
from raypipe.cli.pose import train

if __name__ == "__main__":
    run_job(train)
