#!/bin/bash
# hosts.sh MPIRUN ARGUMENT...: runs a job on three test hosts, 10.77.0.2 to 10.77.0.4. Each is a network namespace
# with a name of its own, and all vanish with the job. mpirun runs this script again in place of ssh.
# TEST_HOSTS gives another number of hosts.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
self=$(realpath "$0")

if [[ $1 == 10.77.0.* ]]; then
  exec ip netns exec "$1" unshare --uts sh -c "hostname host${1##*.} && ${*:2}"
elif [[ $1 != inside ]]; then
  exec unshare --map-root-user --net --mount "$self" inside "$@"
fi

mount -t tmpfs none /run
ip link set lo up
# Otherwise it takes the address of a port, and changes it when that host goes.
ip link add switch address 02:00:00:00:00:01 type bridge
ip address add 10.77.0.1/24 dev switch
ip link set switch up
for ((number = 2; number < ${TEST_HOSTS:-3} + 2; ++number)); do
  host=10.77.0.$number
  ip netns add "$host"
  ip link add "port$number" type veth peer name eth0 netns "$host"
  ip link set "port$number" master switch up
  ip -n "$host" address add "$host/24" dev eth0
  ip -n "$host" link set eth0 up
  ip -n "$host" link set lo up
done
export OMPI_MCA_plm_rsh_agent=$self PRTE_MCA_plm_ssh_agent=$self OMPI_MCA_btl=self,vader,tcp UCX_TLS=self,sm,tcp
exec "${@:2}"
