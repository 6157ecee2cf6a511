"""The control block: the state buffer through which the runtime and the kernels talk."""

from brownout.abi.struct import Struct

CONTROL = Struct(
    "bo_control",
    {
        # The runtime sets these before a sample's first step.
        "sample": "uint32_t",  # the sample's number, which also seeds the random rounding
        "label": "int32_t",  # the sample's class, or -1
        "learn": "uint32_t",  # 1 while learning is on; a kernel clears it to veto this sample
        "status": "uint32_t",  # 0; a kernel that sets one of STATUS ends the sample at once
        "loss": "float",  # 0; the loss kernel adds to it
        # The application sets these.
        "learning_rate": "float",
        "baseline_left": "uint32_t",  # samples still to be taken as the new normal
        # Kernels keep these.
        "saturated": "uint32_t",  # activations seen at the end of their range
        "observed": "uint32_t",  # activations looked at; both counts halve before they overflow
        # A detector compares the loss with its threshold, which a baseline replaces.
        "threshold": "float",
        "anomaly": "uint32_t",  # 1 if this sample's loss was above it
        "mean_loss": "float",  # of the last hundred samples or so
        # A classifier names the sample's class before it learns the label.
        "predicted": "int32_t",  # -1 while it knows no class
        "confidence": "float",  # the probability that it gives to that class
        # Running metrics of either head; both counts halve before they overflow.
        "judged": "uint32_t",  # samples outside a baseline, or samples with a label
        "misses": "uint32_t",  # of those, the anomalies, or the wrongly named
    },
)

STATUS = {"ok": 0, "not_finite": 1, "bad_label": 2}
"""Why a sample ended early. No weight has changed by then."""
