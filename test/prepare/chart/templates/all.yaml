{{- if .Values.refuse }}{{ fail (printf "cannot use %s" .Values.refuse) }}{{ end }}
apiVersion: v1
kind: Secret
metadata: { name: key }
stringData:
  key: {{ randAlphaNum 32 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace:
data:
  mode: {{ .Values.mode | quote }}
  kubernetes: {{ .Capabilities.KubeVersion.Version }}
---
apiVersion: v1
kind: List
items:
  - { apiVersion: v1, kind: ServiceAccount, metadata: { name: placed, namespace: other } }
  - apiVersion: v1
    kind: ServiceAccount
    metadata:
      name: listed
---
apiVersion: toynet.example.com/v1
kind: Pool
metadata:
  name: default
{{- range list "agent" "proxy" }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $.Release.Name }}-{{ . }}
  labels: { app: first, app: repeated }
spec:
  template:
    spec:
      volumes:
        - { name: key, secret: { secretName: key, defaultMode: 0400 } }
        - { name: host, hostPath: { path: {{ eq . "agent" | ternary "/etc/cni/net.d" "/var/run" }} } }
{{- end }}
{{- range list "post-install" "pre-delete" "test" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ . }}
  annotations:
    helm.sh/hook: {{ . }}
{{- end }}
