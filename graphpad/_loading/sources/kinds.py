"""The kinds of data that graphpad itself has a source for."""

from typing import TypeAlias

from ..._data.dataset import Dataset
from ..._sampling.samplers import Sampler
from .interface import source_for
from .sampler import SamplerSource

Data: TypeAlias = Dataset | Sampler

source_for.register(Sampler, SamplerSource)
