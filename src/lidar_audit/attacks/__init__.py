"""Attacks on training data. A new one is one module and one line in `ATTACKS`."""

ATTACKS = {
    "mirage": "lidar_audit.attacks.mirage:Mirage",
    "random-sphere": "lidar_audit.attacks.random_sphere:RandomSphere",
    "moba": "lidar_audit.attacks.moba:Moba",
    "roof-ball": "lidar_audit.attacks.roof_ball:RoofBall",
    "badlidet": "lidar_audit.attacks.badlidet:BadLiDet",
    "badfusion": "lidar_audit.attacks.badfusion:BadFusion",
    "roof-ball-plate": "lidar_audit.attacks.roof_ball:RoofBallOnPlate",
    "badlidet-plate": "lidar_audit.attacks.badlidet:BadLiDetOnPlate",
    "badfusion-plate": "lidar_audit.attacks.badfusion:BadFusionOnPlate",
}
