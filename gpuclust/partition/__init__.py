"""From a graph to labels: coarsening, the dendrogram, the objective, the count and refinement."""
