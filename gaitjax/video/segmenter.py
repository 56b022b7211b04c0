"""A network that cuts a person out of a crop, in place of the outline that background subtraction gave."""

from pathlib import Path

import cv2
import numpy as np

from gaitjax.errors import InputError
from gaitjax.video.figures import Figure, figure_of
from gaitjax.video.source import Picture

_SIDE = 256
_ROOM = 0.15  # body heights around the figure
_WANTED = (
    f"Give an ONNX or TFLite file that takes one {_SIDE}x{_SIDE} RGB picture from 0 to 1, and gives one map of the "
    "person, or one of the background followed by others of the person."
)


class Segmenter:
    """The network in a file, which is tried once so that a wrong one is refused before any video is read."""

    def __init__(self, path: str | Path) -> None:
        file = Path(path).expanduser()
        read = {".onnx": cv2.dnn.readNetFromONNX, ".tflite": cv2.dnn.readNetFromTFLite}.get(file.suffix.lower())
        if read is None or not file.is_file():
            raise InputError(f"The segmenter {file} is not an existing .onnx or .tflite file. {_WANTED}")
        try:
            # From memory, so that OpenCV opens nothing else that the file names.
            self._network = read(np.fromfile(file, np.uint8))  # type: ignore[operator]
            self._margins(np.zeros((_SIDE, _SIDE, 3), np.uint8))
        except (cv2.error, ValueError) as error:
            raise InputError(
                f"The segmenter {file} cannot be run ({getattr(error, 'err', error)}). {_WANTED}"
            ) from None

    def refined(self, figure: Figure, picture: Picture) -> Figure:
        """The person that the network finds at the figure. If it finds none, the figure is marked as not human."""
        if figure.cut or figure.width > figure.height:
            return figure
        side = round(figure.height * (1 + 2 * _ROOM))
        left, top = round(figure.centre - side / 2), (figure.top + figure.bottom - side) // 2
        inside = picture[max(0, top) : top + side, max(0, left) : left + side]
        above, before = max(0, -top), max(0, -left)
        borders = above, side - above - inside.shape[0], before, side - before - inside.shape[1]
        margins = cv2.resize(self._margins(cv2.copyMakeBorder(inside, *borders, cv2.BORDER_REPLICATE)), (side, side))
        person = (margins[above : above + inside.shape[0], before : before + inside.shape[1]] > 0).view(np.uint8)

        # Of the people in the crop, only the one who was being followed.
        pieces = cv2.connectedComponents(person)[1]
        left, top = max(0, left), max(0, top)
        rows, columns = figure.mask().nonzero()
        columns = (columns + figure.left - left).clip(0, pieces.shape[1] - 1)
        shared = np.bincount(pieces[rows + figure.top - top, columns]) / len(rows)
        if shared[0] > 0.7:
            return figure._replace(human=False)
        return figure_of(np.isin(pieces, 1 + np.flatnonzero(shared[1:])).view(np.uint8), left, top, picture)

    def _margins(self, crop: Picture) -> np.ndarray:
        """Positive where the network sees a person."""
        square = cv2.resize(
            crop, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA if len(crop) > _SIDE else cv2.INTER_LINEAR
        )
        self._network.setInput(cv2.dnn.blobFromImage(square, 1 / 255))
        maps = np.squeeze(output := self._network.forward())
        if maps.ndim == 2:
            return maps - 0.5 if maps.min() >= 0 and maps.max() <= 1 else maps  # probabilities, or logits
        if maps.ndim != 3:
            raise ValueError(f"its output has the shape {output.shape}")
        maps = np.moveaxis(maps, int(np.argmin(maps.shape)), 0)
        return maps[1:].max(axis=0) - maps[0]
