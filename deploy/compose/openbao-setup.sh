#!/bin/sh
# Gives an unsealed OpenBao its KV v2 mount, the policies and the worker's AppRole. It can be run again.
set -eu
: "${WORKER_SECRET_ID:?}"
deploy=$(dirname "$0")/..
role=auth/approle/role/firstboot-worker

mounts=$(bao secrets list)
echo "$mounts" | grep -q '^secret/' || bao secrets enable -path=secret -version=2 kv
methods=$(bao auth list)
echo "$methods" | grep -q '^approle/' || bao auth enable approle

bao policy write firstboot-worker "$deploy/policy.hcl"
bao policy write firstboot-operator "$deploy/operator-policy.hcl"
bao policy write firstboot-reader "$deploy/reader-policy.hcl"
bao write "$role" role_id=firstboot-worker token_policies=firstboot-worker token_ttl=1h token_max_ttl=24h

# The secret id goes by standard input, to stay out of the process list.
with_secret_id() { printf %s "$WORKER_SECRET_ID" | bao write "$role/$1" secret_id=-; }
with_secret_id secret-id/lookup 2>/dev/null | grep -q secret_id_accessor || with_secret_id custom-secret-id >/dev/null
echo 'The worker can log in.'
