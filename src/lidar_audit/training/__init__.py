"""The one training loop, with its sampling and augmentation."""
