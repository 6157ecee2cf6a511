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
    },
)

STATUS = {"ok": 0, "not_finite": 1, "bad_label": 2}
"""Why a sample ended early. No weight has changed by then."""
