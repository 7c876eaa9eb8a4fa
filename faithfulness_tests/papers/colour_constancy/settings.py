"""These settings of a study belong to colour constancy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from faithfulness_tests.experiments.base_study import BaseStudy
from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.settings import Settings
from tcc_models.data.curves import BY_SETTING
from tcc_models.variants import DESIGNS, SCALES

SALIENCY_VARIANTS = tuple(name for name, design in DESIGNS.items() if design.sites)


@dataclass(frozen=True, kw_only=True)
class ColourSettings(Settings):
    frame_size: int = 32
    frame_step: int = 1
    black_level: float | None = None
    white_level: float | None = None
    transfer: str | None = None
    pan_photos: bool = True  # or a photo stays one frame
    augment: bool = False
    scale: str = "quick"  # of the built-in networks
    encoder_weights: str | Path = "imagenet"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_whole(1, "frame_size", "frame_step")
        self._require_between(0, math.inf, *self._given("black_level", "white_level"))
        require_known("scale", self.scale, SCALES)
        require_known("transfer curve", self.transfer or "linear", BY_SETTING)

    def refuse_colour_settings(self, owner: str = "colour constancy", but: Sequence[str] = ()) -> None:
        """Refuse the settings that were given, in a study that would silently ignore them."""
        for name, value in self.group(ColourSettings).items():
            if value != getattr(ColourSettings, name) and name not in but:
                raise BadInput(f"The setting `{name}` is for {owner}, and has no effect on this study. Leave it out.")


@dataclass(frozen=True, kw_only=True)
class ColourStudy(BaseStudy, ColourSettings):
    """This study has the settings of colour constancy too."""
