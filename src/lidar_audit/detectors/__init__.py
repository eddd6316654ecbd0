"""3D detectors in plain PyTorch. A new one is one module in `models` and one line in `_MODULES`."""

_MODULES = {
    "pointpillars": "pointpillars",
    "second": "second",
    "voxelnet": "voxelnet",
    "3dssd": "ssd3d",
    "mvxnet": "mvxnet",
}

MODELS = {
    name + suffix: f"{__name__}.models.{module}:{size}"
    for name, module in _MODULES.items()
    for suffix, size in (("", "FULL"), ("-small", "SMALL"))
}
