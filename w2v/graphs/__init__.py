"""Graphs: edge lists, and the random walks on which node vectors are trained."""
