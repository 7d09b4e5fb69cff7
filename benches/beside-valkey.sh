#!/usr/bin/env bash
# Runs one workload against one Valkey over TLS and then against three durable replicas, and prints
# the ratio. Needs valkey-server, openssl and jq on the PATH. Its arguments go to `recipe bench`.
#
# The replicas' data goes under TMPDIR, which should be a real disk. The ports are BASE_PORT (9400)
# and the 203 above it.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --release --locked --bin recipe
recipe=${CARGO_TARGET_DIR:-target}/release/recipe
port=${BASE_PORT:-9400}
work=$(mktemp -d)
server=
stop() {
  if [[ -n $server ]]; then
    kill "$server" 2>/dev/null || true
    wait "$server" || true
  fi
  server=
}
trap 'stop; rm -rf "$work"' EXIT

await() {
  for _ in {1..100}; do
    if "$@" >/dev/null 2>&1; then return; fi
    sleep 0.1
  done
  cat "$work/log" >&2
  exit 2
}

certify() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "$@" 2>"$work/log"
}
certify -subj /CN=authority -keyout "$work/ca.key" -out "$work/ca.pem"
certify -subj /CN=valkey -keyout "$work/key.pem" -out "$work/cert.pem" \
  -CA "$work/ca.pem" -CAkey "$work/ca.key" \
  -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE

valkey-server --bind 127.0.0.1 --port 0 --tls-port "$port" --save '' --dir "$work" \
  --tls-ca-cert-file "$work/ca.pem" --tls-cert-file "$work/cert.pem" \
  --tls-key-file "$work/key.pem" >"$work/log" 2>&1 &
server=$!
await grep -q 'Ready to accept' "$work/log"
"$recipe" bench --server "127.0.0.1:$port" --tls-dir "$work" --json "$@" >"$work/valkey.json"
stop

"$recipe" up "$work/cluster" --base-port "$port" >"$work/log" 2>&1 &
server=$!
await grep -q 'is serving' "$work/log"
"$recipe" bench --cluster "$work/cluster" --json "$@" >"$work/recipe.json"

jq --slurp '{valkey: .[0], recipe: .[1], ratio: (.[1].throughput.median / .[0].throughput.median)}' \
  "$work/valkey.json" "$work/recipe.json"
