# A worker for every cluster under secret/talos. For one cluster, use: firstboot store policy worker

# It cannot delete, list, or write under nodes/, so it cannot change a config, prepare a spec or approve a plan.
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

# Without "update" it is written once. KV v2 keeps ten versions, so ten writes would make every backup unreadable.
path "secret/data/talos/+/state/backup-key" { capabilities = ["create", "read"] }

# FIRSTBOOT_LEDGER_PATH
path "secret/data/talos/_ledger/*" { capabilities = ["create", "read", "update"] }

# doctor checks that the mount does not delete versions after a time.
path "secret/config" { capabilities = ["read"] }

# The "default" policy grants these too. They are here for a login that does without it.
path "auth/token/lookup-self" { capabilities = ["read"] }
path "auth/token/renew-self"  { capabilities = ["update"] }
path "sys/capabilities-self"  { capabilities = ["update"] }
