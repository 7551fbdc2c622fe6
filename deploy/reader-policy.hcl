# A reader of every cluster under secret/talos. For one cluster, use: firstboot store policy reader

# The records that `clusters`, `history` and `status` show. None holds a key or a config.
path "secret/data/talos/+/audit/*"       { capabilities = ["read"] }
path "secret/data/talos/+/state/applied" { capabilities = ["read"] }
path "secret/data/talos/+/state/backup"  { capabilities = ["read"] }
path "secret/data/talos/+/state/lock"    { capabilities = ["read"] }
path "secret/data/talos/+/state/run"     { capabilities = ["read"] }
path "secret/data/talos/+/state/verify"  { capabilities = ["read"] }

path "secret/metadata/talos/"          { capabilities = ["list"] }
path "secret/metadata/talos/+/"        { capabilities = ["list"] }
path "secret/metadata/talos/+/audit/*" { capabilities = ["list"] }

# FIRSTBOOT_LEDGER_PATH
path "secret/data/talos/_ledger/*"    { capabilities = ["read"] }
path "secret/metadata/talos/_ledger/" { capabilities = ["list"] }

# The "default" policy grants these too. They are here for a login that does without it.
path "auth/token/lookup-self" { capabilities = ["read"] }
path "auth/token/renew-self"  { capabilities = ["update"] }
path "sys/capabilities-self"  { capabilities = ["update"] }
