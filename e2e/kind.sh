#!/usr/bin/env bash
# Runs the end-to-end tests on three kind clusters: with each test's own controller, and then with Hanse installed in the first.
# KIND_IMAGE chooses the Kubernetes version.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! docker info >/dev/null 2>&1; then
  echo "make e2e-kind needs a running Docker engine, and docker info fails. make test needs none." >&2
  exit 1
fi

work=$(mktemp -d)
prefix=hanse-e2e-$$
created=()
kind() { "$work/kind" "$@"; }

finish() {
  status=$?
  for cluster in ${created[@]+"${created[@]}"}; do
    # A run that was cut short may have left a member paused, and kind reads the logs by running commands in it.
    docker unpause "$cluster-control-plane" >/dev/null 2>&1 || true
    if ((status != 0)); then kind export logs --name "$cluster" "bin/kind-logs/$cluster" || true; fi
    kind delete cluster --name "$cluster" --kubeconfig "$work/$cluster" || true
  done
  rm -rf "$work"
  exit "$status"
}
trap finish EXIT

GOBIN=$work go install sigs.k8s.io/kind@v0.33.0
make tools build image IMAGE=hanse:e2e

clusters=
for number in 0 1 2; do
  cluster=$prefix-$number
  created+=("$cluster")
  kind create cluster --name "$cluster" --kubeconfig "$work/$cluster" --wait 3m --retain ${KIND_IMAGE:+--image "$KIND_IMAGE"}
  # All kind clusters share one Docker network, where a node's name resolves and is in its certificate.
  clusters+=${clusters:+,}$work/$cluster=https://$cluster-control-plane:6443
done

# Pausing keeps the node's address, which a restart of its container may change.
export HANSE_E2E_STOP="docker pause $prefix-\$1-control-plane" HANSE_E2E_START="docker unpause $prefix-\$1-control-plane"
failed=0
make test-clusters CLUSTERS="$clusters" || failed=1

kind load docker-image hanse:e2e --name "$prefix-0"
bin/hanse install --kubeconfig "$work/$prefix-0" --image hanse:e2e --wait 3m
make test-clusters CLUSTERS="$clusters"
exit "$failed"
