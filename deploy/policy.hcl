# The firstboot worker, for the mount "secret" and prefixes of the form talos/<cluster>.
# "+" stands for any cluster: put a name in its place to hold a worker to one.
# It cannot delete, list, or change a config, so it can neither erase the ledger nor choose what a machine gets.

path "secret/data/talos/+/nodes/*" { capabilities = ["read"] }
path "secret/data/talos/+/secrets" { capabilities = ["read"] }
path "secret/data/talos/+/cni"     { capabilities = ["read"] }
path "secret/data/talos/+/webhook" { capabilities = ["read"] }
path "secret/data/talos/+/tls/*"   { capabilities = ["read"] }

# Every write is compare-and-set and is read back, so it needs all three.
path "secret/data/talos/+/kubeconfig"  { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/talosconfig" { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/audit/*"     { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/state/*"     { capabilities = ["create", "read", "update"] }

# FIRSTBOOT_LEDGER_PATH
path "secret/data/talos/_ledger/*" { capabilities = ["create", "read", "update"] }

# doctor checks that the mount does not delete versions after a time.
path "secret/config" { capabilities = ["read"] }

# The "default" policy grants these too. They are here for a login that does without it.
path "auth/token/lookup-self" { capabilities = ["read"] }
path "auth/token/renew-self"  { capabilities = ["update"] }
path "sys/capabilities-self"  { capabilities = ["update"] }
