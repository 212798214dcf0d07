"""Generates text with optimum, which makes its own sessions, on the provider and on the CPU's.

'./dev test models' runs this in optimum's environment, with the folder of an exported decoder.
"""

import sys

import dunnage.onnxruntime
import onnxruntime
from optimum.onnxruntime import ORTModelForCausalLM
from transformers import AutoTokenizer

folder = sys.argv[1]
prompt = AutoTokenizer.from_pretrained(folder)("The cargo was packed with", return_tensors="pt")


def generate(**options):
    model = ORTModelForCausalLM.from_pretrained(folder, **options)
    return model.generate(**prompt, max_new_tokens=8, do_sample=False).tolist()


strict = onnxruntime.SessionOptions()
strict.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
tokens = generate(
    provider=dunnage.onnxruntime.register(),
    provider_options={"device": "auto"},
    session_options=strict,
)
kernels = dunnage.onnxruntime.counters()["kernels"]
assert kernels > 8
assert tokens == generate(provider="CPUExecutionProvider")
assert dunnage.onnxruntime.counters()["kernels"] == kernels
print(f"optimum generated the CPU provider's tokens in {kernels} of Dunnage's kernels")
