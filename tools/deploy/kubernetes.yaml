# Three members of the journaled group `orders`. Make the key first:
#   vcast keygen cluster.key && kubectl create secret generic orders-key --from-file cluster.key
apiVersion: v1
kind: Service
metadata:
  name: orders
  labels: { app: orders }
spec:
  clusterIP: None
  # The founders must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: { app: orders }
  ports:
    - { name: vcast, port: 27401, protocol: UDP }
    - { name: metrics, port: 9427, protocol: TCP }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: orders
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: orders }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: orders
spec:
  serviceName: orders
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: orders }
  template:
    metadata:
      labels: { app: orders }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9427" }
    spec:
      # A Service named `vcast` would otherwise set VCAST_PORT.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: orders }
      containers:
        - name: member
          # Put your own program here. It takes the same variables.
          image: vcast:0.1.0
          command: [vcast, cat, orders, --founders, "3", --stay, --journal, /var/lib/vcast/orders, --retain-bytes, 8GiB]
          env:
            - name: VCAST_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - { name: VCAST_INTERFACE, value: eth0 }
            - { name: VCAST_MULTICAST, value: "false" }
            - { name: VCAST_PORT, value: "27401" }
            - { name: VCAST_PEERS, value: "orders:27401" }
            - { name: VCAST_KEY_FILE, value: /etc/vcast/cluster.key }
            # The default seccomp profiles forbid io_uring.
            - { name: VCAST_TRANSPORT, value: socket }
            - { name: VCAST_FAILURE_TIMEOUT, value: 2s }
            - { name: VCAST_BACKLOG, value: 128 MiB }
            - { name: VCAST_COUNTERS_DIR, value: /run/vcast/counters }
          ports:
            - { name: vcast, containerPort: 27401, protocol: UDP }
          # A rolling update goes on only once this member is in a view again, and has caught up.
          readinessProbe:
            exec:
              command: [sh, -c, 'vcast members orders | grep -Eq "^$VCAST_NAME +running "']
            periodSeconds: 5
            timeoutSeconds: 5
          # There is no limit on the processor, since a member that is throttled holds up the others.
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            # Without subPath, a rotated key reaches the file.
            - { name: key, mountPath: /etc/vcast, readOnly: true }
            - { name: run, mountPath: /run/vcast }
            - { name: data, mountPath: /var/lib/vcast }
        - name: metrics
          image: vcast:0.1.0
          command: [vcast, top, --prometheus, "0.0.0.0:9427"]
          env:
            - { name: VCAST_COUNTERS_DIR, value: /run/vcast/counters }
          ports:
            - { name: metrics, containerPort: 9427 }
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { memory: 64Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: run, mountPath: /run/vcast }
      volumes:
        - name: key
          secret: { secretName: orders-key, defaultMode: 0440 }
        - name: run
          emptyDir: { medium: Memory, sizeLimit: 16Mi }
  volumeClaimTemplates:
    # For the journal.
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
