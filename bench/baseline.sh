#!/bin/sh
# What a plain script does, with no checks: apply, then poll and bootstrap.
# Usage: baseline.sh FOLDER CONTROL_PLANES WORKERS, with comma-separated addresses and FOLDER/<address>.yaml for each.
set -eu
export TALOSCONFIG="$1/talosconfig"
first=${2%%,*}

for address in $(echo "$2,$3" | tr , ' '); do
  talosctl apply-config --insecure --nodes "$address" --file "$1/$address.yaml"
done
until talosctl bootstrap --endpoints "$first" --nodes "$first" 2>/dev/null; do sleep 0.5; done
