#!/usr/bin/env bash
# The headline figures of a GPU beside PyTorch's, in one run: a plain copy, the 20 movement cases and
# ResNet-50 at batch 1. Usage: bench/headline.sh [DUNNAGE_COMMAND [CHART.svg]]
set -euo pipefail

bench=$(dirname "${BASH_SOURCE[0]}")
dunnage=${1:-$bench/../build/dunnage}

python3 "$bench/movement.py" --dunnage "$dunnage" --set more --only 'copy float32' --eager
python3 "$bench/movement.py" --dunnage "$dunnage" ${2:+--chart "$2"}
python3 "$bench/models.py" --dunnage "$dunnage" --devices vulkan --models resnet50 \
    --exporters torchscript --narrow --batches 1 --gpu-batches 1
