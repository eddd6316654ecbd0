"""From a study file, through stored stages, to results."""
