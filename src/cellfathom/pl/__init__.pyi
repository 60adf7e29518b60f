from ._contrast import contrast as contrast
from ._embedding import embedding as embedding
from ._embedding import potential as potential
from ._humap import humap as humap
from ._humap import levels as levels
from ._integration import axes as axes
from ._integration import spectral_entropy as spectral_entropy
from ._integration import weights as weights
