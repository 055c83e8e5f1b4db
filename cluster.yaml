# An autoscaling cluster on AWS: fill in each REPLACE, then run `ray up cluster.yaml` in the checkout.
# docs/clusters.md explains it. It is validated offline, and has not been launched on a cloud.
cluster_name: raypipe
auth_mode: token
max_workers: 6
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false # a node that comes back from being stopped would skip set-up

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 } # its cores are for drivers, which parse meshes and write reports
    max_workers: 0
    node_config: &machine
      InstanceType: m7i.2xlarge
      ImageId: ami-REPLACE # Ubuntu 24.04 with an NVIDIA driver for CUDA 13
      SecurityGroupIds: [sg-REPLACE] # admits all traffic from itself, and SSH from you
      MetadataOptions: { HttpTokens: required }
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: { VolumeSize: 300, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true }
  trainer:
    resources: { CPU: 16, GPU: 1 }
    min_workers: 0
    max_workers: 4
    node_config:
      <<: *machine
      InstanceType: g6e.4xlarge
  renderer:
    resources: { CPU: 32 }
    min_workers: 0
    max_workers: 2
    node_config:
      <<: *machine
      InstanceType: c7i.8xlarge

# Not the whole checkout: the launcher reads every mounted file to hash it, ignored or not.
file_mounts:
  ~/raypipe/pyproject.toml: pyproject.toml
  ~/raypipe/README.md: README.md
  ~/raypipe/jobs: jobs
  ~/raypipe/raypipe: raypipe
  ~/raypipe/renderers: renderers
rsync_exclude: [__pycache__]
cluster_synced_files: [~/pins.txt]

setup_commands:
  # A new machine may still be updating itself, and hold apt's locks.
  - for try in $(seq 30); do sudo apt-get update -qq && break; sleep 10; done
  - sudo apt-get -o DPkg::Lock::Timeout=600 install -y -qq nfs-common gcc python3.12-dev python3.12-venv
  - >-
    mountpoint -q /mnt/raypipe || { sudo mkdir -p /mnt/raypipe &&
    sudo mount -t nfs4 -o nfsvers=4.1,rsize=1048576,wsize=1048576,hard,timeo=600,retrans=2,noresvport
    fs-REPLACE.efs.us-west-2.amazonaws.com:/ /mnt/raypipe; }
  - sudo chown ubuntu /mnt/raypipe
  - /usr/bin/python3.12 -m venv ~/venv
  # Every later command runs in a login shell, and jobs inherit what `ray start` had.
  - >-
    echo 'export PATH=/home/ubuntu/venv/bin:$PATH
    RAYPIPE_RUNS=/mnt/raypipe/runs RAYPIPE_SHARED=/mnt/raypipe/shared
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://
    RAY_worker_niceness=0 GOMP_SPINCOUNT=2000 RAY_TRAIN_HEALTH_CHECK_INTERVAL_S=0.5
    RAY_TRAIN_ENABLE_PREEMPTION_WATCHER=0 RAY_idle_worker_killing_time_threshold_ms=600000'
    | sudo tee /etc/profile.d/raypipe.sh

# The head records every version that it got, so that a node added weeks later gets the same.
head_setup_commands:
  - >-
    cd ~/raypipe && ~/venv/bin/pip install --editable '.[cuda]'
    ray==2.61.0 torch==2.14.1 torchvision==0.29.1 timm==1.0.32 numpy==2.4.6 numba==0.68.1 numba-cuda==0.30.4
    pyarrow==27.0.0 trimesh==5.2.6 boto3==1.45.11
  - ~/venv/bin/pip freeze --exclude-editable > ~/pins.txt
worker_setup_commands:
  - cd ~/raypipe && ~/venv/bin/pip install --editable '.[cuda]' --requirement ~/pins.txt

# The head starts in the checkout, where a job without --working-dir looks for its script.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; cd ~/raypipe && ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
