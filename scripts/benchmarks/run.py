"""Every benchmark on one core, as a Markdown table. Name some to run only those: `make bench ONLY="single vector"`."""

import os
import sys
import warnings

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
warnings.simplefilter("ignore")

import analysis
import environments
import learners
import torch

torch.set_num_threads(1)
benchmarks = {
    function.__name__: function for module in (environments, learners, analysis) for function in module.BENCHMARKS
}
if unknown := set(sys.argv[1:]) - benchmarks.keys():
    sys.exit(f"unknown benchmark {min(unknown)!r}; known: {', '.join(benchmarks)}")
print("| Work | Ours | Peer | Ratio | Goal |\n|---|---|---|---|---|")
for name in sys.argv[1:] or benchmarks:
    benchmarks[name]()
