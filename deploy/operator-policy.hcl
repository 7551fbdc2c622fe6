# People who run `prepare`, `put` and `up`, for the mount "secret" and prefixes of the form talos/<cluster>.
# It includes all of policy.hcl, since `up` may run a worker of its own. It cannot delete.

path "secret/data/talos/+/nodes/*"     { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/secrets"     { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/cni"         { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/mesh"        { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/webhook"     { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/kubeconfig"  { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/talosconfig" { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/audit/*"     { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/state/*"     { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/tls/*"       { capabilities = ["create", "read", "update"] }

# FIRSTBOOT_LEDGER_PATH
path "secret/data/talos/_ledger/*" { capabilities = ["create", "read", "update"] }

# prepare lists a cluster's keys, so that it never makes new secrets for a cluster that exists.
path "secret/metadata/talos/*" { capabilities = ["list"] }

# doctor checks that the mount does not delete versions after a time.
path "secret/config" { capabilities = ["read"] }

# The "default" policy grants these too. They are here for a login that does without it.
path "auth/token/lookup-self" { capabilities = ["read"] }
path "auth/token/renew-self"  { capabilities = ["update"] }
path "sys/capabilities-self"  { capabilities = ["update"] }
