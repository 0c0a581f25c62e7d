# What the scripts of this directory share. Each sources it from the root of the repository.

warm_up=${WARM_UP:-1}
window=${WINDOW:-8}
# A thread of wrk reads the clock for each of its pausing clients at every event. With one thread
# for them all, that took more of the machine than the server's refusals.
wrk_threads=10
target=${CARGO_TARGET_DIR:-target}
results=$target/load
# The server gives up on a drain after 30 s.
wrk_limit=$((warm_up + window + 35))

hash wrk
cargo build --quiet --release --example server
ulimit -n "$(ulimit -Hn)"
mkdir -p "$results"
trap 'jobs -p | xargs -r kill -KILL' EXIT

# Usage: start_server BACKEND
# Sets `server` to its process, and `address` to the port that it picked on 127.0.0.1.
start_server() {
    coproc SERVER {
        exec "$target/release/examples/server" --port 0 --backend "$1" \
            --threads "${THREADS:-$(nproc)}" --queue "${QUEUE:-16}"
    }
    server=$SERVER_PID
    read -r -t 10 _ _ address <&"${SERVER[0]}"
}

# Usage: start_clients COUNT LOG [WRK_OPTION...]
# Leaves wrk's process in `$!`.
start_clients() {
    wrk --threads "$wrk_threads" --connections "$1" --duration "$wrk_limit" "${@:3}" \
        --script benches/load/clients.lua "http://$address/compress" \
        -- "$warm_up" "$window" "$(($1 / wrk_threads))" >"$2" &
}

# Usage: stop WRK_PROCESS...
# Drains the server while the clients go on, then stops them. Sets `status` to the server's.
stop() {
    status=0
    kill -TERM "$server"
    wait "$server" || status=$?
    # Lets wrk read the last answers.
    sleep 0.2
    kill -INT "$@"
    wait "$@"
}
