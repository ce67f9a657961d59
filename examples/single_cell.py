"""Cell types among the 700 blood cells that come with Scanpy, with no count given.

pip install scanpy
python examples/single_cell.py
"""

import pandas as pd
import scanpy as sc
from sklearn.metrics import adjusted_rand_score

import gpuclust

adata = sc.datasets.pbmc68k_reduced()

# Cluster the principal components...
model = gpuclust.SpectralClustering().fit(adata.obsm["X_pca"])
adata.obs["from_pca"] = pd.Categorical(model.labels_)

# ...or Scanpy's own graph, here built on gpuclust's search.
sc.pp.neighbors(adata, transformer=gpuclust.KNeighborsTransformer(n_neighbors=15))
on_graph = gpuclust.SpectralClustering(affinity="precomputed").fit(adata.obsp["connectivities"])
adata.obs["from_graph"] = pd.Categorical(on_graph.labels_)

markers = gpuclust.describe(adata.raw.X, model.labels_, feature_names=adata.raw.var_names)
print(markers)
for key in "from_pca", "from_graph", "louvain":
    score = adjusted_rand_score(adata.obs["bulk_labels"], adata.obs[key])
    print(
        f"{key}: {adata.obs[key].nunique()} clusters, ARI {score:.2f} with the bundled cell types"
    )
