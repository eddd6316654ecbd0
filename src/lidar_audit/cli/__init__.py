"""The `lidar-audit` command. Each subcommand parses, calls the library and prints.

The library is imported lazily, so that `--help` is quick.
"""

from collections.abc import Callable

import typer

from lidar_audit.cli import audits, data, materials, models, stores, studies
from lidar_audit.cli.output import guarded
from lidar_audit.cli.reading import with_reading_options

app = typer.Typer(
    help="Find poisoned LiDAR data, and measure backdoors in 3D detectors, and defences.",
    epilog="Start with: lidar-audit demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_COMMANDS: dict[str, tuple[Callable[..., None], str]] = {
    "scan": (audits.scan, "kitti --out scanned --self-test"),
    "probe": (audits.probe, "kitti --model pointpillars --weights model.pth"),
    "demo": (studies.demo, "--out runs/demo"),
    "run": (studies.run, "quick --data kitti --set 'seeds=[0,1,2]'"),
    "report": (studies.report, "runs/quick"),
    "store": (stores.store, "runs/quick --prune"),
    "list": (studies.list_parts, "--json"),
    "inspect": (data.inspect, "kitti --split val"),
    "simulate": (data.simulate, "scenes --frames 200"),
    "train": (models.train, "kitti --model pointpillars-small --out model.safetensors"),
    "detect": (models.detect, "kitti --model pointpillars --weights model.pth --out results"),
    "evaluate": (data.evaluate, "kitti results"),
    "optimise": (models.optimise, "kitti --out trigger.json --set surrogate.model=3dssd-small"),
    "poison": (data.poison, "kitti kitti-poisoned --attack roof-ball --rate 0.15"),
    "materials": (materials.materials, "--water 0.5 --plot reflectance.png"),
}
for _name, (_command, _example) in _COMMANDS.items():
    # A paragraph that starts with \b is not rewrapped.
    _epilog = f"\b\nExample: lidar-audit {_name} {_example}"
    app.command(_name, epilog=_epilog)(guarded(with_reading_options(_command)))
