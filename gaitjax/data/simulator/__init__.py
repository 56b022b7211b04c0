"""Simulated walkers. They show that code works, never how well it does on people."""

from gaitjax.data.simulator.colour import film
from gaitjax.data.simulator.layouts import write
from gaitjax.data.simulator.people import Person, person
from gaitjax.data.simulator.walks import walk

# Keys the cache of prepared data: raise it whenever any frame or label would change.
VERSION: int = 3

__all__ = ["VERSION", "Person", "film", "person", "walk", "write"]
