# cluster.yaml's cluster for KubeRay 1.6 or later: fill in each REPLACE, then `kubectl apply --filename` this file.
# docs/clusters.md explains it. It is validated offline, and has not been launched on Kubernetes.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: raypipe
spec:
  accessModes: [ReadWriteMany]
  storageClassName: REPLACE # a shared file system with locks, such as NFS
  resources:
    requests: { storage: 500Gi }
---
# Ray's token does not cover the ports on which trainers exchange gradients.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: raypipe
spec:
  podSelector: &members
    matchLabels: { ray.io/cluster: raypipe }
  policyTypes: [Ingress]
  ingress:
    - from: [{ podSelector: *members }]
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: raypipe
spec:
  rayVersion: 2.61.0
  authOptions: { mode: token }
  enableInTreeAutoscaling: true
  autoscalerOptions: { version: v2, idleTimeoutSeconds: 600 }
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: { num-cpus: "0", dashboard-host: 127.0.0.1 }
    template:
      spec:
        volumes: &volumes
          - name: shared
            persistentVolumeClaim: { claimName: raypipe }
        containers:
          - name: ray-head
            image: &image REPLACE # built from the Dockerfile beside this file, and named by its digest
            volumeMounts: &mounts
              - { name: shared, mountPath: /mnt/raypipe }
            env:
              - name: NAMESPACE
                valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
              # Jobs read the worker groups from here, with the account that KubeRay gives the autoscaler.
              - name: RAYPIPE_RAYCLUSTER
                value: $(NAMESPACE)/raypipe
            resources:
              limits: { cpu: "6", memory: 24Gi }
  workerGroupSpecs:
    - groupName: trainer
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never # the autoscaler replaces a pod whose Ray has died
          volumes: *volumes
          tolerations:
            - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
          containers:
            - name: ray-worker
              image: *image
              volumeMounts: *mounts
              resources:
                limits: { cpu: "14", memory: 100Gi, nvidia.com/gpu: "1" }
    - groupName: renderer
      minReplicas: 0
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          volumes: *volumes
          containers:
            - name: ray-worker
              image: *image
              volumeMounts: *mounts
              resources:
                limits: { cpu: "30", memory: 52Gi }
