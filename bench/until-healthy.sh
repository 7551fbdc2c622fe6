#!/bin/sh
# Takes a peer, which stops at the bootstrap, to the same end as firstboot: every node ready, and talosctl health passed.
# Usage: until-healthy.sh FOLDER CONTROL_PLANES WORKERS, with comma-separated addresses and FOLDER/talosconfig.
set -eu
export TALOSCONFIG="$1/talosconfig"
first=${2%%,*}

# One of health's checks is tried only every 30 s, so starting it early would make this script look slow.
count=$(echo "$2,$3" | tr , '\n' | wc -l)
ready() { talosctl get machinestatus --endpoints "$first" --nodes "$1" --output json 2>/dev/null | grep -c '"ready": true'; }
until [ "$(ready "$2,$3")" -eq "$count" ]; do sleep 0.5; done
talosctl health --endpoints "$first" --nodes "$first" --control-plane-nodes "$2" --worker-nodes "$3" 2>/dev/null
