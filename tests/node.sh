# shellcheck shell=bash
# Running a built binary from an empty folder, as a new user would.

# A folder for the calling script. It is removed at exit, and the node is killed.
work=$(mktemp -d)
node=
trap '[[ -z $node ]] || { kill -KILL "$node" && wait "$node"; } 2>/dev/null || true; rm -rf "$work"' EXIT

fail() {
    echo "$0: $*" >&2
    exit 1
}

get() {
    curl --silent --fail --noproxy '*' --max-time 30 "http://$address$1"
}

# Starts the binary $1 with the tag "order". It sets `node`, `address`, `node_folder` and `log`.
start_node() {
    local binary deadline=$((SECONDS + 90))
    binary=$(realpath "$1")
    node_folder=$(mktemp -d "$work/node.XXXXXX")
    log=$node_folder.log
    address=
    touch "$log"
    (cd "$node_folder" && exec env -i "$binary" serve --tag order --listen 127.0.0.1:0) 2>"$log" &
    node=$!
    until [[ -n $address ]] && get /readyz >/dev/null; do
        if ! kill -0 "$node" 2>/dev/null || ((SECONDS > deadline)); then
            fail "the node did not become ready: $(<"$log")"
        fi
        sleep 0.05
        address=$(sed -n 's/.*listening.*address=\(127\.0\.0\.1:[0-9]*\) .*/\1/p' "$log")
    done
}

# Fails unless the binary $1 starts, gives IDs, stops cleanly and leaves its store.
run_main_job() {
    local id
    start_node "$1"
    id=$(get /segment/order) || fail "/segment/order failed: $(<"$log")"
    [[ $id == 1 ]] || fail "/segment/order gave $id, not 1"
    id=$(get /snowflake) || fail "/snowflake failed: $(<"$log")"
    [[ $id =~ ^[1-9][0-9]{18}$ ]] || fail "/snowflake gave $id"
    kill -TERM "$node"
    wait "$node" || { node= && fail "the node did not stop cleanly: $(<"$log")"; }
    node=
    [[ -s $node_folder/idmint.db ]] || fail "the node left no idmint.db"
}
