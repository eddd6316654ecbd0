"""Defences for studies. A new one is one module and one line in `DEFENCES`."""

DEFENCES = {
    "scan": "lidar_audit.defences.scan:Scan",
    "activation-clustering": "lidar_audit.defences.activations:ActivationClustering",
    "spectral-signatures": "lidar_audit.defences.activations:SpectralSignatures",
    "anti-backdoor-learning": "lidar_audit.defences.anti_backdoor:AntiBackdoorLearning",
    "outlier-removal": "lidar_audit.defences.filters:OutlierRemoval",
    "outlier-removal-by-range": "lidar_audit.defences.filters:OutlierRemovalByRange",
    "random-sampling": "lidar_audit.defences.filters:RandomSampling",
    "quantisation": "lidar_audit.defences.filters:Quantisation",
    "rotation": "lidar_audit.defences.rotation:Rotation",
    "off-beam": "lidar_audit.defences.off_beam:OffBeam",
    "carlo": "lidar_audit.defences.carlo:Carlo",
    "cloudfort": "lidar_audit.defences.cloudfort:CloudFort",
    "pointcrt": "lidar_audit.defences.pointcrt:PointCrt",
    "fine-tuning": "lidar_audit.defences.fine_tuning:FineTuning",
    "fine-pruning": "lidar_audit.defences.fine_tuning:FinePruning",
    "clutter": "lidar_audit.defences.clutter:Clutter",
}
