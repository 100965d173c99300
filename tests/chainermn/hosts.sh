#!/usr/bin/env bash
# Runs an MPICH job with each rank on a host of its own: hosts.sh RANKS COMMAND...
#
# A host is a network namespace with its own name, /dev/shm and one interface, eth0, to a bridge. All are made inside
# a namespace that has no way out, and go when this script ends. RATE, such as 1gbit, limits what each host can send.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin

case ${HOSTS_STAGE:-} in
"")
  HOSTS_STAGE=network exec unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc bash "$0" "$@"
  ;;
network)
  ranks=$1 hosts=()
  shift
  mount -t tmpfs none /run
  ip link set lo up
  ip link add switch type bridge
  ip address add 10.77.0.254/24 dev switch
  ip link set switch up
  for i in $(seq "$ranks"); do
    host=10.77.0.$i
    hosts+=("$host")
    ip netns add "$host"
    ip link add "port$i" type veth peer name eth0 netns "$host"
    ip link set "port$i" master switch up
    ip -n "$host" address add "$host/24" dev eth0
    ip -n "$host" link set lo up
    ip -n "$host" link set eth0 up
    [ -z "${RATE:-}" ] || tc -n "$host" qdisc add dev eth0 root tbf rate "$RATE" burst 256kb latency 50ms
  done
  # mpiexec takes this script for ssh.
  HOSTS_STAGE=login mpiexec -launcher rsh -launcher-exec "$(realpath "$0")" -localhost 10.77.0.254 \
    -hosts "$(IFS=,; echo "${hosts[*]}")" -n "$ranks" "$@"
  ;;
login)
  host=$1
  shift
  exec ip netns exec "$host" unshare --uts --ipc sh -c "hostname $host && mount -t tmpfs none /dev/shm && exec $*"
  ;;
esac
