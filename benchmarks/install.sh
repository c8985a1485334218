#!/usr/bin/env bash
# Install the last commit outside the checkout, from a wheel and from a git URL, and time the demo.
set -euo pipefail
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

python3 -m venv venv
git clone --quiet "$repository" clone
venv/bin/pip wheel --quiet --no-deps --wheel-dir dist ./clone
rm -rf clone

number=0
for source in dist/*.whl "git+file://$repository"; do
    number=$((number + 1))
    venv/bin/pip install --quiet "$source"
    time CAMOSEG_CACHE="cache-$number" venv/bin/camoseg demo --out "demo-$number"
    venv/bin/pip uninstall --quiet --yes camoseg
done
