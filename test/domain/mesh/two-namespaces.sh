#!/bin/sh
# Sends a packet from node a to node b and back, through wireguard-go. It runs in namespaces of its own, so the links,
# addresses and processes that it makes end with it. The working folder holds a.conf and b.conf, in wg's format.
# Arguments: node's path, then for a and for b the address on the shared wire and the mesh address with its length.
set -eu
node=$1
if ! [ -r /dev/net/tun ] || ! [ -w /dev/net/tun ]; then
  echo 'wireguard-go must open /dev/net/tun. Give it its usual mode, 0666, or run the tests as root.' >&2
  exit 1
fi
mount -t tmpfs none /run
ip netns add a
ip netns add b
ip link add wire netns a type veth peer name wire netns b

join() {
  ip -n "$1" address add "$2/24" dev wire
  ip -n "$1" link set wire up
  ip netns exec "$1" wireguard-go "wg$1" >&2
  ip netns exec "$1" wg setconf "wg$1" "$1.conf"
  ip -n "$1" address add "$3" dev "wg$1"
  ip -n "$1" link set "wg$1" up
}
join a "$2" "$3"
join b "$4" "$5"

ip netns exec b "$node" -e '
  const socket = require("node:dgram").createSocket("udp4");
  socket.on("message", (_, from) => socket.send(`heard ${from.address}`, from.port, from.address)).bind(7000);
' >&2 &
ip netns exec a "$node" -e '
  const socket = require("node:dgram").createSocket("udp4");
  socket.on("message", (reply, from) => {
    console.log(`${from.address} ${reply}`);
    process.exit();
  });
  setInterval(() => socket.send("hello", 7000, process.argv[1]), 100);
' "${5%/*}"
