"""The Huffman tree of hierarchical softmax."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t


class HuffmanTree:
    """Each leaf and inner node has a link: twice the index of its parent, plus its label.

    Inner nodes are numbered from the root, by descending frequency. Word w's path from the root is
    `nodes[starts[w]:starts[w + 1]]`, and the same slice of `labels` has its labels.
    """

    def __init__(self, const int64_t[::1] leaf_links, const int64_t[::1] inner_links):
        self.leaf_links, self.inner_links = np.asarray(leaf_links), np.asarray(inner_links)
        cdef Py_ssize_t word, index, node, link
        cdef int64_t[::1] depth = np.ones(len(inner_links), np.int64)
        for node in range(1, len(inner_links)):
            depth[node] = depth[inner_links[node] >> 1] + 1
        self.depth, self.levels = int(np.max(depth)), np.asarray(depth) - 1  # the root's is 0
        self.starts = np.append(0, np.cumsum(np.asarray(depth)[self.leaf_links >> 1]))
        self.nodes = np.empty(self.starts[len(leaf_links)], np.int32)
        self.labels = np.empty(len(self.nodes), np.uint8)

        cdef int64_t[::1] starts = self.starts
        cdef int32_t[::1] nodes = self.nodes
        cdef uint8_t[::1] labels = self.labels
        for word in range(len(leaf_links)):
            link = leaf_links[word]
            for index in range(starts[word + 1] - 1, starts[word] - 1, -1):
                nodes[index], labels[index] = link >> 1, link & 1
                link = inner_links[link >> 1]

    @classmethod
    def from_counts(cls, counts):
        return cls(*build_links(counts))

    def sum_subtrees(self, values):
        """For each inner node, the sum of the values of the words below it."""
        cdef const int64_t[::1] links = self.inner_links
        cdef double[::1] sums = np.bincount(self.leaf_links >> 1, values, len(links))
        cdef Py_ssize_t node
        for node in range(len(links) - 1, 0, -1):
            sums[links[node] >> 1] += sums[node]
        return np.asarray(sums)

    def extend(self, counts, indices):
        """Return a tree for `counts` that has this one as a subtree, in its last inner nodes.

        `indices` has the index in `counts` of each of this tree's words.
        """
        is_new = np.ones(len(counts), bool)
        is_new[indices] = False
        top_leaves, top_inner = build_links(np.append(counts[indices].sum(), counts[is_new]))
        shift = 2 * len(top_inner)
        leaves = np.empty(len(counts), np.int64)
        leaves[indices], leaves[is_new] = self.leaf_links + shift, top_leaves[1:]
        inner = np.concatenate([top_inner, top_leaves[:1], self.inner_links[1:] + shift])
        return type(self)(leaves, inner)


cdef tuple build_links(counts):
    """Join the two lightest nodes until one is left. The lighter gets label 1."""
    cdef Py_ssize_t leaves = len(counts), node, label
    # `</s>` is entry 0 whatever its count, so the counts are not quite in order.
    cdef int64_t[::1] by_count = np.argsort(-counts, kind="stable")
    cdef double[::1] leaf_weight = np.maximum(counts, 1.0)[by_count], weight = np.zeros(leaves)
    cdef int64_t[::1] leaf_links = np.zeros(leaves, np.int64)
    cdef int64_t[::1] inner_links = np.zeros(leaves, np.int64)
    cdef Py_ssize_t leaf = leaves - 1, inner = leaves - 2
    for node in range(leaves - 2, -1, -1):
        for label in (1, 0):
            if leaf >= 0 and (inner == node or leaf_weight[leaf] < weight[inner]):
                weight[node] += leaf_weight[leaf]
                leaf_links[by_count[leaf]] = 2 * node + label
                leaf -= 1
            else:
                weight[node] += weight[inner]
                inner_links[inner] = 2 * node + label
                inner -= 1
    return np.asarray(leaf_links), np.asarray(inner_links)[: leaves - 1]
