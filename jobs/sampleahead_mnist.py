"""`raypipe digits train` as a Ray job: ray job submit -- python jobs/sampleahead_mnist.py [OPTIONS]"""

from raypipe.cli.console import run_job
from raypipe.cli.digits import train

if __name__ == "__main__":
    run_job(train)
