"""A made-up drive in nuScenes' layout. Every sweep sees the same fixed landmarks."""

import json

import numpy as np

LANDMARKS = np.random.default_rng(0).uniform([420, 1150, 0], [440, 1210, 3], (300, 3))
INTENSITIES = np.arange(300) % 256
SWEEPS, KEY_EVERY = 25, 10
KEYS = [f"key-{scene}-{k}" for scene in range(2) for k in range(0, SWEEPS, KEY_EVERY)]
OBJECTS = [  # category, attribute, centre, width-length-height, yaw, points
    ("vehicle.car", "vehicle.parked", [410, 1185, 0.9], [1.9, 4.6, 1.7], 0.4, 50),
    ("vehicle.bicycle", "cycle.with_rider", [395, 1170, 0.8], [0.6, 1.8, 1.6], -2.0, 9),
    ("vehicle.bicycle", "cycle.without_rider", [420, 1175, 0.5], [0.5, 1.7, 1.1], 3.0, 0),
    ("human.pedestrian.child", None, [405, 1195, 0.6], [0.4, 0.5, 1.2], 1.0, 4),
]
MOUNT = [0.94, 0.0, 1.84], (-1.565, 0.02)  # place; yaw and pitch


def ego(scene, k):
    return [400 + 0.5 * k, 1180 + 0.2 * k + 9 * scene, 0.01 * k], (0.3 + 0.02 * k, 0.001 * k)


def matrix(place, angles):
    (cy, cp), (sy, sp) = np.cos(angles), np.sin(angles)
    axes = [[cy * cp, -sy, cy * sp], [sy * cp, cy, sy * sp], [-sp, 0, cp]]
    return np.block([[np.array(axes), np.reshape(place, (3, 1))], [np.eye(4)[3]]])


def pose(place, angles):
    (cy, cp), (sy, sp) = np.cos(np.divide(angles, 2)), np.sin(np.divide(angles, 2))
    return {"translation": place, "rotation": [cy * cp, -sy * sp, cy * sp, sy * cp]}


def seen_from(scene, k, xyz):
    """In the sensor's own axes."""
    to_sensor = np.linalg.inv(matrix(*ego(scene, k)) @ matrix(*MOUNT))
    return np.asarray(xyz) @ to_sensor[:3, :3].T + to_sensor[:3, 3]


def write_drive(root, version="v1.0-mini"):
    tables = {
        "sensor": [
            {"token": "lidar", "channel": "LIDAR_TOP", "modality": "lidar"},
            {"token": "camera", "channel": "CAM_FRONT", "modality": "camera"},
        ],
        "calibrated_sensor": [
            {"token": f"{name}-mount", "sensor_token": name, **pose(*MOUNT)}
            for name in ("lidar", "camera")
        ],
        "category": [{"token": name, "name": name} for name in sorted({o[0] for o in OBJECTS})],
        "attribute": [{"token": o[1], "name": o[1]} for o in OBJECTS if o[1]],
        "instance": [{"token": f"i{n}", "category_token": o[0]} for n, o in enumerate(OBJECTS)],
        "scene": [{"token": f"s{scene}", "name": f"scene-{scene}"} for scene in range(2)],
        "log": [{"token": "log"}],
        "map": [{"token": "map", "log_tokens": ["log"], "filename": ""}],
        **{n: [] for n in ("visibility", "sample", "sample_data", "ego_pose", "sample_annotation")},
    }
    for scene, k in np.ndindex(2, SWEEPS):
        _add_sweep(root, tables, scene, k)
    (root / version).mkdir()
    for name, rows in tables.items():
        (root / version / f"{name}.json").write_text(json.dumps(rows[::-1]))
    return root


def _add_sweep(root, tables, scene, k):
    token, is_key, time = f"{scene}-{k}", k % KEY_EVERY == 0, 10**9 * scene + 50_000 * k
    sample = f"key-{scene}-{k - k % KEY_EVERY}"
    path = root / ("samples" if is_key else "sweeps") / "LIDAR_TOP" / f"{token}.pcd.bin"
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = np.column_stack([seen_from(scene, k, LANDMARKS), INTENSITIES, np.zeros(len(LANDMARKS))])
    np.vstack([rows, [0.9, -0.9, -0.2, 7, 0]]).astype("<f4").tofile(path)  # and the car's own roof
    tables["ego_pose"].append({"token": token, **pose(*ego(scene, k))})
    scan = {
        **{"token": token, "sample_token": sample, "ego_pose_token": token, "timestamp": time},
        **{"is_key_frame": is_key, "prev": f"{scene}-{k - 1}" if k else ""},
        **{"calibrated_sensor_token": "lidar-mount", "filename": path.relative_to(root).as_posix()},
    }
    photo = {"token": f"photo-{token}", "calibrated_sensor_token": "camera-mount", "filename": "x"}
    tables["sample_data"] += [scan, scan | photo]
    if is_key:
        earlier = f"key-{scene}-{k - KEY_EVERY}" if k else ""
        tables["sample"].append(
            {"token": sample, "scene_token": f"s{scene}", "timestamp": time, "prev": earlier}
        )
        tables["sample_annotation"] += [
            {
                **{"token": f"{sample}-{n}", "sample_token": sample, "instance_token": f"i{n}"},
                **{"attribute_tokens": [attribute] * bool(attribute), "num_lidar_pts": points},
                **{"size": size, **pose(centre, (yaw, 0))},
            }
            for n, (_, attribute, centre, size, yaw, points) in reversed(list(enumerate(OBJECTS)))
        ]
