#!/usr/bin/env bash
# Install the lowest version of each requirement in settings.ini, and train on both back ends.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
python3 -m venv .venv
mapfile -t lowest < <(sed -nE '/^requirements/,/^extra_cuda/s/^ +([^;,]+)>=([^;,]+)(,[^;]*)?/\1==\2/p' "$project/settings.ini")
.venv/bin/pip install --quiet --no-compile --only-binary :all: "${lowest[@]}"
.venv/bin/pip install --quiet --no-deps "$project"
for backend in jax mlx; do
  .venv/bin/gptlab train --preset best --steps 4 --backend "$backend" --set eval.max_tokens=999 --set train.evaluations=1
done
.venv/bin/python -c 'import mlx.core; mlx.core.device_info()'
