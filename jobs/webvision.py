"""`raypipe web train` as a Ray job: ray job submit -- python jobs/webvision.py [DATA] [OPTIONS]"""

from raypipe.cli.console import run_job
from raypipe.cli.web import train

if __name__ == "__main__":
    run_job(train)
