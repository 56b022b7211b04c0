"""Filling in the templates of reports, which extend page.html."""

import json
from typing import Any

import jinja2


def rendered(template: str, *, config: dict[str, Any], simulated: bool, **values: Any) -> str:
    """`template` is a path within the package. Every value is escaped, so a user's names stay text."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader("gaitjax", "."), autoescape=True)
    settings = json.dumps(config, indent=2, ensure_ascii=False)
    return environment.get_template(template).render(config=settings, simulated=simulated, **values)
