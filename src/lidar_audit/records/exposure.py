"""How much of the poison a training run really saw."""

from pydantic import BaseModel


class Exposure(BaseModel):
    """Counts over all steps, taken after augmentation and voxelisation."""

    triggers: int = 0  # times that some of a trigger reached the network with its whole object
    points_offered: int = 0
    points_kept: int = 0
    labelled_objects: int = 0  # times that a triggered object was shown with a label
    objects_without_anchor: int = 0  # of those, the ones trained as background
