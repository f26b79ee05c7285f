#!/usr/bin/env bash
# Install gptlab with the newest Python and the newest release of each requirement, then train, score and sample.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
micromamba create --quiet --yes --prefix "$folder/env" --override-channels --channel conda-forge python pip

# pip builds in the folder that it is given, so it is given a copy.
mkdir -p source/data
cp "$project/data/catalogue.toml" source/data
cp -R "$project"/{gptlab,setup.py,settings.ini,pyproject.toml,MANIFEST.in,README.md,LICENSE} source
env/bin/pip install --quiet --no-compile --root-user-action ignore ./source
env/bin/python -c 'import platform, jax; print(f"Python {platform.python_version()}, JAX {jax.__version__}")'

env/bin/gptlab train --data source/README.md --preset gpt2-tiny --steps 4 --backend jax --out run
env/bin/gptlab eval run --backend jax
env/bin/gptlab sample run --tokens 8 --backend jax
