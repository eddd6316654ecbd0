"""Attacks on training data. A new one is one module and one line in `ATTACKS`."""

ATTACKS = {
    "mirage": "lidar_audit.attacks.mirage:Mirage",
    "random-sphere": "lidar_audit.attacks.random_sphere:RandomSphere",
    "moba": "lidar_audit.attacks.moba:Moba",
    "roof-ball": "lidar_audit.attacks.roof_ball:RoofBall",
}
