#!/usr/bin/env bash
# Uses the last commit as its users do, from the unpacked package and from a git URL: a new crate runs the README's
# first example with no feature and with all, and `cargo install` gives programs that work in any folder.
# The feature `mpi` needs the packages that `.ci/run` installs.
set -euo pipefail
cd "$(dirname "$0")/.."
repository=$PWD
# Unoptimised builds in one folder keep this to a few minutes.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$repository/target/package-check}
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# What follows builds the package, so cargo need not.
rm -f "$CARGO_TARGET_DIR"/package/*.crate
cargo package --locked --no-verify
tar -xzf "$CARGO_TARGET_DIR"/package/*.crate -C "$work"
package=$(echo "$work"/wengert-*)
ls "$package"/{LICENSE-MIT,LICENSE-APACHE,examples/train/data/CREDIT.md}

features=(fft gpu linalg mpi nalgebra)

# Takes a name, and the options that tell cargo where wengert is.
use_from() {
    local folder=$work/$1
    shift
    cargo new --quiet --vcs none "$folder"
    cd "$folder"
    cargo add --quiet wengert "$@"
    awk '/^```rust/ { inside = 1; next } inside && /^```/ { exit } inside' "$package/README.md" > src/main.rs
    cargo run --quiet
    cargo run --quiet --features "${features[*]/#/wengert/}"

    cargo install --quiet --locked --debug --root installed "$@" wengert --example train --example gradcheck
    mkdir elsewhere
    cd elsewhere
    ../installed/bin/gradcheck 'sin(x) * x' --at x=0.5
    ../installed/bin/train --epochs 1
}
use_from from-package --path "$package"
for feature in "${features[@]}"; do
    cargo check --quiet --features "wengert/$feature"
done
use_from from-git --git "file://$repository" --rev "$(git -C "$repository" rev-parse HEAD)"
echo "The package and the git URL both work, and each feature builds alone."
