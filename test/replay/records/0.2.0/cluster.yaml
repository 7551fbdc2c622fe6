cluster: lab
endpoint: https://127.0.78.11:6443
talosVersion: v1.12.9
kubernetesVersion: v1.34.4
installDisk: /dev/sda
mesh:
  type: wireguard
cni:
  manifest: cni.yaml
roll:
  allowDowntime: true
backup:
  recipients: [age19vzjq74e088g2vy8me2ndm4a5nmatg5pdqs4y3l39jhaw3dmvquqcu8hc8]
nodes:
  - name: cp1
    role: controlplane
    address: 127.0.78.11
  - name: w1
    role: worker
    address: 127.0.78.21
    labels: { example.com/zone: a }
    patches:
      - machine: { env: { ZONE: b } }
