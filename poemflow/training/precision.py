"""Training in bfloat16, where the hardware makes that faster."""

import torch


def fast_math(device: str = "cpu") -> torch.autocast:
    """A context for forward passes. Emulated bfloat16 is slow, so it needs native support."""
    if device == "cpu":
        native = torch.cpu._is_avx512_bf16_supported()
    else:
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(torch.device(device).type, torch.bfloat16, enabled=native)
