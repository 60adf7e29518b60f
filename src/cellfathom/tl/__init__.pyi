from ._cluster import cluster as cluster
from ._contrast import contrast as contrast
from ._humap import humap as humap
from ._integrate import integrate as integrate
from ._local_low_rank import local_low_rank as local_low_rank
from ._potential import potential as potential
from ._spectral_entropy import spectral_entropy as spectral_entropy
