"""From files on disk, or simulated walkers, to aligned silhouettes, energy images and labels."""
