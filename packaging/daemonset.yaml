# profd on every node of a Kubernetes cluster. docs/fleet.md shows how to build the image.
# The namespace must admit privileged pods. Make the token first:
#
#   kubectl create secret generic profd --from-literal=token="$(openssl rand -hex 16)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: profd
data:
  profd.conf: |
    [service node]
    all = yes

    [history]
    max-age = 1d

    [http]
    listen = 0.0.0.0:6061
    token-file = /etc/profd/secret/token

    [push]
    url = http://pyroscope:4040
    labels = host=@NODE@
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: profd
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: profd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: profd}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      containers:
        - name: profd
          image: profd:local  # yours
          command:
            - sh
            - -c
            - >-
              sed "s/@NODE@/$NODE/" /etc/profd/config/profd.conf >/run/profd.conf &&
              exec profd serve --config /run/profd.conf
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: http, containerPort: 6061}
          readinessProbe:
            tcpSocket: {port: http}
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 768Mi}
          securityContext:
            privileged: true  # for BPF, and the files of other containers
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/profd/config, readOnly: true}
            - {name: secret, mountPath: /etc/profd/secret, readOnly: true}
            - {name: state, mountPath: /var/lib/profd}
            - {name: run, mountPath: /run}
      volumes:
        - name: config
          configMap: {name: profd}
        - name: secret
          secret: {secretName: profd, defaultMode: 256}  # 0400; profd refuses a token that all may read
        - name: state  # the history and the spool outlast the pod
          hostPath: {path: /var/lib/profd, type: DirectoryOrCreate}
        - name: run
          emptyDir: {medium: Memory}
