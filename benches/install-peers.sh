#!/bin/sh
# Install the programs that run.py compares with xa-archive, and link each into DIR/bin.
# Needs python3, Node.js 26, cargo and micromamba; rsync, rg, tmux and GNU time come from the system.
set -eu

[ $# -eq 1 ] || { echo "usage: $0 DIR" >&2; exit 2; }
mkdir -p "$1/bin"
dir=$(cd "$1" && pwd)

[ -d "$dir/venv" ] || python3 -m venv "$dir/venv"
"$dir/venv/bin/pip" install --quiet --disable-pip-version-check \
    xa==0.1.12 duckdb-cli==2.0.1 claude-session-search==0.2.0 agentsview==0.46.1
npm install --silent --save-exact --prefix "$dir" ccusage@20.0.24
cargo install --quiet --locked --root "$dir" claudex-cli@0.15.1
micromamba create --yes --quiet --prefix "$dir/conda" --channel conda-forge rclone=1.73.3 seaweedfs=4.18

# DuckDB, agentsview and ccusage are native programs behind a Python or Node
# launcher. Link the native program, so that the launcher's start-up is not timed.
for program in \
    "$dir"/conda/bin/rclone \
    "$dir"/conda/bin/weed \
    "$dir"/venv/bin/xa \
    "$dir"/venv/bin/cc-search \
    "$dir"/venv/lib/python*/site-packages/duckdb_cli/duckdb \
    "$dir"/venv/lib/python*/site-packages/agentsview/bin/agentsview \
    "$dir"/node_modules/@ccusage/ccusage-*/bin/ccusage; do
    chmod +x "$program"
    ln -sf "$program" "$dir/bin/"
done

for tool in rsync rg tmux ip /usr/bin/time; do
    command -v "$tool" >/dev/null || echo "also install $tool from your system" >&2
done
