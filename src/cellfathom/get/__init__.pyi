from ._cluster_tree import cluster_tree as cluster_tree
from ._contrast import contrast as contrast
from ._denoised import denoised as denoised
from ._hierarchy import landmarks as landmarks
from ._hierarchy import parents as parents
from ._links import links as links
from ._pseudobulk import pseudobulk as pseudobulk
from ._shapley import shapley as shapley
