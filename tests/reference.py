"""Checkpoints filled by the rule that MMDetection3D's reference values were made with."""

import json
import zlib

import numpy as np
import torch


def synthetic_tensor(key, shape):
    if key.endswith("num_batches_tracked"):
        return np.zeros(shape, np.int64)
    if key.endswith("running_var"):
        centre, spread = 1, 0.5
    elif key.endswith(("running_mean", "bias")):
        centre, spread = (-2 if key.endswith("conv_cls.bias") else 0), 0.1
    elif len(shape) == 1:
        centre, spread = 1, 0.25
    else:
        damped = any(part in key for part in ("conv_input", "conv_reg", "vote_module.conv_out"))
        gain = 0.25 if damped else 1.25 if len(shape) == 5 else 1
        inputs = shape[0] if "deblocks" in key else np.prod(shape[1:])
        centre, spread = 0, gain * np.sqrt(6 / inputs)
    noise = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape)
    return (centre + spread * noise).astype(np.float32)


def synthetic_weights(shared, model):
    keys = json.loads((shared / f"reference/mmdet3d/keys/{model}.json").read_text())
    return {
        key: torch.from_numpy(synthetic_tensor(key, keys[key]["shape"])) for key in sorted(keys)
    }


def saved(content, folder):
    torch.save(content, folder / "weights.pth")
    return folder / "weights.pth"


def centred(boxes):
    """From z at the bottom face to z at the centre."""
    result = boxes.astype(np.float64)
    result[:, 2] += result[:, 5] / 2
    return result


def close(actual, expected, limit=1e-4):
    actual = actual.detach().cpu() if isinstance(actual, torch.Tensor) else actual
    np.testing.assert_allclose(actual, expected, atol=limit, rtol=0)


def same_boxes(actual, expected):
    close(actual[:, :6], expected[:, :6])
    close(np.exp(1j * actual[:, 6]), np.exp(1j * expected[:, 6]))
