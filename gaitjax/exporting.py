"""A finished run as one `jax.export` function, which runs without gaitjax."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import gaitjax
from gaitjax import files
from gaitjax.data.records import Record
from gaitjax.data.samples import rows_of
from gaitjax.errors import InputError
from gaitjax.models.convolution import plain_forms
from gaitjax.trained import Trained, open_run

FORMAT = 1
PLATFORMS = ("cpu", "cuda", "tpu")
_OUTPUTS = {
    "scores": "a score for each class, highest for the likeliest",
    "years": "age in years, the low and high ends of its interval, and the probability of female",
    "gallery": "an embedding, to match by metric",
}


def export(
    run: str | Path, out: str | Path, *, view: str | None = None, config_file: str | None = None
) -> dict[str, Any]:
    """Write the function to the file `out` and its description to `out` + ".json", and return the description.

    It maps any number of a model's rows to the first head's output, averaged over the folds, or for a run that
    matches a gallery to embeddings. `view` is for a run with one model a view.
    """
    trained, file = open_run(run, config_file), Path(out).expanduser()
    if file.is_dir():
        raise InputError(f"{file} is a folder. Name the file to write, such as {file / 'model.jax'}.")
    notes = file.with_name(f"{file.name}.json")
    if taken := [path for path in (file, notes) if path.exists()]:
        raise InputError(f"{taken[0]} exists already. Delete it, or choose another name.")
    models = trained.models_for(view or "")
    exported = _exported(trained, models)
    [rows], [output] = exported.in_avals, exported.out_avals
    kind = "years" if trained.settings.task.name == "years" else "scores" if trained.classes else "gallery"
    description = {
        "format": FORMAT,
        "name": trained.settings.name,
        "task": trained.settings.task.name,
        "view": trained.manifest["models"][models[0]],
        "notices": trained.manifest["notices"],
        "input": _typed(rows)
        | {"meaning": trained.recipe.name, "rows": trained.recipe.unit}
        | {"aligned_size": trained.settings.data.size, "images": trained.recipe._asdict()},
        "output": _typed(output) | {"meaning": _OUTPUTS[kind]},
        "classes": trained.classes if kind == "scores" else [],
        "metric": None if trained.classes else trained.metric,
        "platforms": list(exported.platforms),
        "versions": {"gaitjax": gaitjax.__version__, "jax": jax.__version__},
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(file) as draft:
        draft.write_bytes(exported.serialize())
    files.write_json(notes, description)
    return description


def _exported(trained: Trained, models: list[str]) -> jax.export.Exported:
    functions = [trained.function(model) for model in models]

    # Every stage treats each row alone. Under `vmap` it sees a batch of one, so none has to allow for a symbolic size.
    def one_row(row: jax.Array) -> jax.Array:
        outputs = [function(row[None]) for function in functions]
        if isinstance(outputs[0], dict):
            raise InputError("This run's encoder ends in branches. End it with a fusion, such as stages.concatenate.")
        return jnp.concatenate(outputs).mean(axis=0)

    example = _example_row(trained)
    rows = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), *example.shape), example.dtype)
    try:
        # By default an accelerator rounds its products, and would not repeat a CPU's outputs.
        with plain_forms(True), jax.default_matmul_precision("highest"):
            return jax.export.export(jax.jit(jax.vmap(one_row)), platforms=PLATFORMS)(rows)
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
        raise InputError(
            "A part of this run computes outside JAX, so it cannot be exported. Write its `apply` with jax.numpy."
        ) from error


def _example_row(trained: Trained) -> np.ndarray:
    """The recipe alone knows the shape and type of a row, so it is asked for that of one blank frame."""
    size = trained.settings.data.size
    in_colour = trained.recipe.kind == "rgb"
    pixels = np.zeros((1, size, size, 3), np.uint8) if in_colour else np.zeros((1, size, size), np.uint32)
    return rows_of([Record(pixels, np.ones(1, np.uint32), 0)], trained.recipe)[0][0]


def _typed(array: Any) -> dict[str, Any]:
    return {"shape": ["batch", *array.shape[1:]], "dtype": array.dtype.name}
