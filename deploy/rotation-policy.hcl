# A rotation of every cluster under secret/talos. For one cluster, use: firstboot store policy rotation

# Add it to an operator's login for `rotate`, and take it away afterwards: no other policy can touch a bundle in use.
# `rotate` has every version kept before it writes, and destroys the old bundle once the store has the new one.
path "secret/data/talos/+/secrets"    { capabilities = ["create", "read", "update"] }
path "secret/destroy/talos/+/secrets" { capabilities = ["update"] }
path "secret/metadata/talos/+/secrets" {
  capabilities       = ["create", "read", "update"]
  allowed_parameters = { "max_versions" = ["1000000000"] }
}
