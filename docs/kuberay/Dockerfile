# From the checkout: docker build --file docs/kuberay/Dockerfile --tag IMAGE .
# The full image has the C compiler that Triton needs. CUDA comes with torch, and the driver with the node.
FROM python:3.12-bookworm
WORKDIR /opt/raypipe
COPY pyproject.toml README.md ./
COPY jobs jobs
COPY raypipe raypipe
COPY renderers renderers
RUN pip install --no-cache-dir --editable '.[cuda]' \
    ray==2.61.0 torch==2.14.1 torchvision==0.29.1 timm==1.0.32 numpy==2.4.6 numba==0.68.1 numba-cuda==0.30.4 \
    pyarrow==27.0.0 trimesh==5.2.6
ENV RAYPIPE_RUNS=/mnt/raypipe/runs RAYPIPE_SHARED=/mnt/raypipe/shared \
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled:// \
    RAY_worker_niceness=0 GOMP_SPINCOUNT=2000 RAY_TRAIN_HEALTH_CHECK_INTERVAL_S=0.5 \
    RAY_TRAIN_ENABLE_PREEMPTION_WATCHER=0 RAY_idle_worker_killing_time_threshold_ms=600000
