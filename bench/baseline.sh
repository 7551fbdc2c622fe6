#!/bin/sh
# What a plain script does, with no checks: apply, poll and bootstrap, poll until ready, health.
# Usage: baseline.sh FOLDER CONTROL_PLANES WORKERS, with comma-separated addresses and FOLDER/<address>.yaml for each.
set -eu
export TALOSCONFIG="$1/talosconfig"
first=${2%%,*}

for address in $(echo "$2,$3" | tr , ' '); do
  talosctl apply-config --insecure --nodes "$address" --file "$1/$address.yaml"
done
until talosctl bootstrap --endpoints "$first" --nodes "$first" 2>/dev/null; do sleep 0.5; done
# One of health's checks is tried only every 30 s, so starting it early would make this script look slow.
count=$(echo "$2,$3" | tr , '\n' | wc -l)
ready() { talosctl get machinestatus --endpoints "$first" --nodes "$1" --output json 2>/dev/null | grep -c '"ready": true'; }
until [ "$(ready "$2,$3")" -eq "$count" ]; do sleep 0.5; done
talosctl health --endpoints "$first" --nodes "$first" --control-plane-nodes "$2" --worker-nodes "$3" 2>/dev/null
