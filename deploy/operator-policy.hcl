# An operator of every cluster under secret/talos. For one cluster, use: firstboot store policy operator

# This includes all that a worker may do, since `up` may run a worker of its own.
path "secret/data/talos/+/nodes/*"     { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/cni"         { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/webhook"     { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/kubeconfig"  { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/talosconfig" { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/audit/*"     { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/state/*"     { capabilities = ["create", "read", "update"] }
path "secret/data/talos/+/tls/*"       { capabilities = ["create", "read", "update"] }

# Nothing could make these again, and KV v2 drops a version after ten more. Without "update" they are written once.
path "secret/data/talos/+/secrets"          { capabilities = ["create", "read"] }
path "secret/data/talos/+/state/backup-key" { capabilities = ["create", "read"] }

# The mesh keys change with the nodes, so prepare has every version kept. This login cannot lower that number.
path "secret/data/talos/+/mesh" { capabilities = ["create", "read", "update"] }
path "secret/metadata/talos/+/mesh" {
  capabilities       = ["read", "update"]
  allowed_parameters = { "max_versions" = ["1000000000"] }
}

# prepare prunes what has been replaced. Each of these can be rendered, issued or stored again.
path "secret/metadata/talos/+/nodes/*"     { capabilities = ["list", "read", "delete"] }
path "secret/metadata/talos/+/tls/*"       { capabilities = ["list", "read"] }
path "secret/metadata/talos/+/cni"         { capabilities = ["read"] }
path "secret/metadata/talos/+/webhook"     { capabilities = ["read"] }
path "secret/metadata/talos/+/kubeconfig"  { capabilities = ["read"] }
path "secret/metadata/talos/+/talosconfig" { capabilities = ["read"] }
path "secret/destroy/talos/+/nodes/*"      { capabilities = ["update"] }
path "secret/destroy/talos/+/tls/*"        { capabilities = ["update"] }
path "secret/destroy/talos/+/cni"          { capabilities = ["update"] }
path "secret/destroy/talos/+/webhook"      { capabilities = ["update"] }
path "secret/destroy/talos/+/kubeconfig"   { capabilities = ["update"] }
path "secret/destroy/talos/+/talosconfig"  { capabilities = ["update"] }

# prepare lists a cluster's keys, so that it never makes new secrets for a cluster that exists.
path "secret/metadata/talos/"          { capabilities = ["list"] }
path "secret/metadata/talos/+/"        { capabilities = ["list"] }
path "secret/metadata/talos/+/audit/*" { capabilities = ["list"] }
path "secret/metadata/talos/+/state/*" { capabilities = ["list"] }

# FIRSTBOOT_LEDGER_PATH
path "secret/data/talos/_ledger/*"    { capabilities = ["create", "read", "update"] }
path "secret/metadata/talos/_ledger/" { capabilities = ["list"] }

# doctor checks that the mount does not delete versions after a time.
path "secret/config" { capabilities = ["read"] }

# The "default" policy grants these too. They are here for a login that does without it.
path "auth/token/lookup-self" { capabilities = ["read"] }
path "auth/token/renew-self"  { capabilities = ["update"] }
path "sys/capabilities-self"  { capabilities = ["update"] }
