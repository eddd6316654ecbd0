"""3D detectors in plain PyTorch. A new one is one module and one line in `MODELS`."""

MODELS = {
    "pointpillars": "lidar_audit.detectors.pointpillars:FULL",
    "pointpillars-small": "lidar_audit.detectors.pointpillars:SMALL",
}
