"""Runs many models in one process that has 1 GB of address space, which pytest's own outgrows.

Standard input is a pickle of the models' bytes and their inputs. A line goes out for each model.
"""

import os
import pickle
import resource
import sys

CAP = 10**9


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))


def main():
    cap()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy would reserve memory for each core.
    import dunnage

    device = dunnage.Device("cpu", threads=2)
    models, inputs = pickle.load(sys.stdin.buffer)
    for model in models:
        try:
            dunnage.Model(model, device=device).run(inputs)
            print("ran")
        except (ValueError, IndexError, MemoryError) as error:
            print(ascii(error))


if __name__ == "__main__":
    main()
