#!/usr/bin/env bash
# Trains a model and checks every op in WebAssembly. Needs Node and the target wasm32-unknown-unknown.
set -euo pipefail
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-target}

cp Cargo.lock tools/wasm/
cargo build --manifest-path tools/wasm/Cargo.toml --target wasm32-unknown-unknown
node tools/wasm/run.mjs "$CARGO_TARGET_DIR/wasm32-unknown-unknown/debug/wengert_wasm_check.wasm"
