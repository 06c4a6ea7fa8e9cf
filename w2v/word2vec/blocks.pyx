"""CBOW and skip-gram on blocks of four adjacent words, which load each row once for all four.

These run when the plan's step is "blocks", as it is for most text.
"""

import numpy as np

from libc.float cimport FLT_MIN
from libc.stdint cimport UINT32_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from w2v.training.kernel cimport AHEAD, BLOCK, LINE_FLOATS, Run, State, Step, Weighted
from w2v.training.kernel cimport Control, Kernel, prefetch_list
from w2v.training.row_cache cimport RowCache
from w2v.training.sampling cimport derive_seed, get_random, next_random
from w2v.training.sentences cimport Sentence
from w2v.training.worker cimport Chunk
from w2v.word2vec.inputs cimport WordRows, add_scaled
from w2v.word2vec.losses cimport Loss, PooledNegatives
from w2v.word2vec.windows cimport Span, WindowWorker

from w2v.training.schedule import SEGMENT_TOKENS

cdef enum:
    # With their negatives, this many neighbours fill one of the kernel's tiles.
    TILE_NEIGHBOURS = 16
    # The mean rows of the control variate are updated after this many tiles.
    MEAN_INTERVAL = 4


cdef class BlockWorker(WindowWorker):
    """A span is the whole sentence, since each block draws its own radius."""

    cdef void draw_spans(self, Sentence sentence) noexcept nogil:
        cdef int32_t position
        for position in range(sentence.start, sentence.stop):
            self.spans[position] = Span(sentence.start, sentence.stop - 1)


cdef struct Block:
    Py_ssize_t first, stop, radius, lane


cdef class CbowBlocks(BlockWorker):
    """Splits the chunk into `lanes` contiguous ranges, and trains one block of each per step.

    A block's windows are summed and updated together. A tile takes one mean from each lane, since
    adjacent words that share their negatives lose accuracy.
    """

    cdef Py_ssize_t lanes, lane_length
    cdef vector[int32_t] targets
    # Entry k * lanes + lane is the mean of word k of that lane's block, and then its error. A tile
    # writes its errors to the `scratch` rows and swaps them with its means, so few rows are in use.
    cdef float** hidden
    cdef float** scratch
    cdef float* zeros
    cdef float* tag_sum
    cdef float** masked
    cdef Py_ssize_t position_interval
    cdef bint has_plain_inputs  # whose `enter` and `leave` need no virtual call

    def __init__(self, RowCache cache, inputs, losses, text, plan, positions, tags=None):
        super().__init__(cache, inputs, losses, text, positions, tags)
        self.lanes = BLOCK if plan.negatives else 1
        self.position_interval = plan.position_interval
        self.has_plain_inputs = type(inputs) is WordRows
        cdef Py_ssize_t k, count = BLOCK * (self.lanes + 1), stride = cache.stride
        self.targets.resize(self.text.words.size())
        self.zeros = <float*>cache.allocate((count + 2) * stride * sizeof(float))
        self.tag_sum = self.zeros + (count + 1) * stride
        self.hidden = <float**>cache.allocate(count * sizeof(float*))
        self.scratch = self.hidden + count - BLOCK
        for k in range(count):
            self.hidden[k] = self.zeros + (1 + k) * stride
        self.masked = <float**>cache.allocate(2 * (2 * self.spans.size() + BLOCK) * sizeof(float*))

    cdef const int32_t* order_targets(self) noexcept nogil:
        cdef Py_ssize_t lane, k
        self.lane_length = self.n_words // (self.lanes * BLOCK) * BLOCK
        for lane in range(self.lanes):
            for k in range(self.lane_length):
                self.targets[k * self.lanes + lane] = self.words[lane * self.lane_length + k]
        for k in range(self.lanes * self.lane_length, self.n_words + AHEAD):
            self.targets[k] = self.words[k]
        return self.targets.data()

    cdef void train_windows(self, State* state, const Chunk* chunk) noexcept nogil:
        cdef Py_ssize_t lane, tile, first, index = 0, radius = 0, last_radius
        cdef Py_ssize_t max_radius = min(self.window, self.n_words)
        cdef Py_ssize_t end = self.lanes * self.lane_length
        cdef Step step
        step.n_inputs = step.tile_inputs = BLOCK
        self.enter(state, end, self.n_words)
        for lane in range(self.lanes):
            first = lane * self.lane_length
            self.enter(state, first - max_radius, first + BLOCK + max_radius)
        while index <= self.lane_length:
            last_radius, radius = radius, self.draw_radius(self.seed, index)
            for lane in range(self.lanes):
                first = lane * self.lane_length + index
                # Scatter and gather consecutively, while their common rows are in the L1 cache.
                if index > 0:
                    self.sweep(state, Block(first - BLOCK, first, last_radius, lane), True)
                if index < self.lane_length:
                    self.gather(state, Block(first, first + BLOCK, radius, lane))
                # A lane's first words must not leave yet, since the previous lane needs them.
                if not self.has_plain_inputs and index - max_radius - BLOCK >= max_radius:
                    self.leave(state, first - max_radius - BLOCK, first - max_radius)
            if index < self.lane_length:
                step.rate = self.get_rate(chunk, index * self.lanes)
                # There are as many tiles as lanes, so each prefetches for one lane.
                for tile in range(self.lanes):
                    first = tile * self.lane_length + index + BLOCK + max_radius
                    self.enter(state, first, min(first + BLOCK, (tile + 1) * self.lane_length))
                    self.predict_block(state, &step, index * self.lanes, tile * BLOCK)
            index += BLOCK
        for first in range(end, self.n_words):
            self.train_remainder(state, chunk, first)
        self.prediction_count += self.n_words

    cdef inline void enter(self, State* state, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t index
        prefetch_list(self.words + first)
        prefetch_list(self.spans.data() + first)
        prefetch_list(self.inputs.rows.data() + first)
        prefetch_list(self.inputs.grad_targets.data() + first)
        for index in range(max(first, 0), min(stop, self.n_words)):
            if self.has_plain_inputs:
                self.inputs.prefetch_input(state, index)
            else:
                self.inputs.enter(state, index)

    cdef inline void leave(self, State* state, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t index
        for index in range(first, stop):
            self.inputs.leave(state, index)

    cdef inline void predict_block(
        self, State* state, Step* step, Py_ssize_t first_target, Py_ssize_t entry
    ) noexcept nogil:
        cdef int k
        step.inputs, step.grad_targets = self.hidden + entry, self.scratch
        (<Loss>self.loss_pointers[0]).predict_block(state, step, first_target + entry)
        for k in range(1, <int>self.loss_pointers.size()):
            (<Loss>self.loss_pointers[k]).predict_each(state, step, first_target + entry)
        for k in range(BLOCK):
            self.swap_error(entry + k, k)

    cdef inline void swap_error(self, Py_ssize_t entry, Py_ssize_t k) noexcept nogil:
        self.hidden[entry], self.scratch[k] = self.scratch[k], self.hidden[entry]

    cdef void train_remainder(
        self, State* state, const Chunk* chunk, Py_ssize_t index
    ) noexcept nogil:
        cdef Block block = Block(index, index + 1, self.draw_radius(self.seed, index), 0)
        self.gather(state, block)
        self.predict_from(
            state, self.hidden[0], self.scratch[0], self.get_rate(chunk, index), index
        )
        self.swap_error(0, 0)
        self.sweep(state, block, True)

    cdef inline void gather(self, State* state, Block block) noexcept nogil:
        cdef Py_ssize_t position
        if self.decay.shape[0]:
            for position in range(block.first, block.stop):
                if self.decay_steps[position]:
                    self.apply_decay(state, position)
        self.sweep(state, block, False)

    cdef inline void sweep(self, State* state, Block block, bint is_backward) noexcept nogil:
        """Gather a block's means, or scatter their errors, in one run for each sentence in it."""
        cdef Py_ssize_t k, margin, start = block.first
        cdef bint is_inside
        cdef float scale
        cdef Span sentence
        cdef Run run
        while start < block.stop:
            sentence = self.spans[start]
            run.radius = min(block.radius, sentence.right - sentence.left)
            scale = <float>0.5 / run.radius
            for k in range(BLOCK):
                run.means[k], run.scales[k] = self.hidden[k * self.lanes + block.lane], scale
            margin = min(block.first - sentence.left, sentence.right + 1 - block.stop)
            is_inside = margin >= run.radius and block.stop == block.first + BLOCK
            if not is_inside:
                self.mask_means(&run, block, sentence, is_backward)
            run.rows = self.get_run_rows(&run, block, sentence, is_inside, is_backward)
            if self.positions is not None:
                self.sweep_weighted(state, &run, block, sentence, is_inside, is_backward)
            elif self.tags is not None:
                self.sweep_tagged(state, &run, block, sentence, is_inside, is_backward)
            elif is_backward:
                self.cache.kernel.scatter_run(state, &run)
            else:
                self.cache.kernel.gather_run(state, &run)
            start = sentence.right + 1

    cdef void sweep_weighted(
        self, State* state, Run* run, Block block, Span sentence, bint is_inside, bint is_backward
    ) noexcept nogil:
        cdef Weighted windows
        windows.rows = windows.grad_targets = <float**>run.rows + run.radius
        windows.left = min(run.radius, block.stop - 1 - sentence.left)
        windows.right = min(run.radius, sentence.right - block.first)
        windows.n_words, windows.means, windows.scales = BLOCK, run.means, run.scales
        windows.weight_rate = 0
        if is_backward and block.first // BLOCK % self.position_interval == 0:
            windows.rows = self.get_run_rows(run, block, sentence, is_inside, False) + run.radius
            windows.weight_rate = self.positions.rate * self.position_interval
        self.positions.sweep(state, &windows, is_backward)

    cdef void sweep_tagged(
        self, State* state, Run* run, Block block, Span sentence, bint is_inside, bint is_backward
    ) noexcept nogil:
        """Each mean also includes the rows of the sentence's tags."""
        cdef const Kernel* kernel = self.cache.kernel
        cdef Py_ssize_t first = max(block.first, sentence.left), k, size
        cdef Py_ssize_t count = min(block.stop, sentence.right + 1) - first
        cdef Py_ssize_t tag_count = self.tags.count_tags(first)
        cdef float** means = &run.means[first - block.first]
        cdef float* scales = &run.scales[first - block.first]
        if is_backward:
            if run.radius:
                kernel.scatter_run(state, run)
            kernel.gather(state, means, count, 1, self.tag_sum)
            for k in range(tag_count):
                self.tags.update_row(first, k, self.tag_sum)
            return
        if first == sentence.left and sentence.right + 1 < self.n_words:
            self.tags.prefetch_row(state, sentence.right + 1)
        if tag_count:
            memcpy(self.tag_sum, self.tags.get_row(first, 0), self.tags.size * sizeof(float))
        else:
            memset(self.tag_sum, 0, self.cache.stride * sizeof(float))
        for k in range(1, tag_count):
            add_scaled(self.tag_sum, self.tags.get_row(first, k), 1, self.tags.size)
        for k in range(count):
            size = tag_count + min(run.radius, sentence.right - first - k)
            scales[k] = <float>1 / max(size + min(run.radius, first + k - sentence.left), 1)
        if not run.radius:
            for k in range(count):
                kernel.gather(state, &self.tag_sum, 1, scales[k], means[k])
            return
        kernel.gather_run(state, run)
        if is_inside:  # all scales are equal
            kernel.scatter(state, means, BLOCK, scales[0], self.tag_sum)
        else:
            for k in range(count):
                kernel.scatter(state, &means[k], 1, scales[k], self.tag_sum)

    cdef inline float** get_run_rows(
        self, const Run* run, Block block, Span sentence, bint is_inside, bint to_write
    ) noexcept nogil:
        """The rows of a run. Those outside `sentence` read as zeros, and discard writes."""
        cdef float** rows = self.inputs.grad_targets.data() if to_write else self.inputs.rows.data()
        cdef Py_ssize_t k, first = block.first - run.radius, count = 2 * run.radius + BLOCK
        if is_inside:
            return rows + first
        cdef float** masked = self.masked + to_write * count
        cdef float* outside = self.inputs.discarded if to_write else self.zeros
        for k in range(count):
            masked[k] = rows[first + k] if sentence.left <= first + k <= sentence.right else outside
        return masked

    cdef void mask_means(
        self, Run* run, Block block, Span sentence, bint is_backward
    ) noexcept nogil:
        cdef Py_ssize_t k, index, size
        for k in range(BLOCK):
            index = block.first + k
            if index < block.stop and sentence.left <= index <= sentence.right:
                size = min(run.radius, sentence.right - index)
                size += min(run.radius, index - sentence.left)
                run.scales[k] = <float>1 / size
            else:
                run.means[k] = self.zeros if is_backward else self.inputs.discarded


cdef compute_radius_probabilities(text, full_weight):
    """For each distance from a block, from 0, the probability that the neighbour there is scored.

    A pair at distance d has the weight 1 - (d - 1) / window, its probability under a random radius.
    A neighbour is sampled if its weights for 4 adjacent inputs sum to less than `full_weight`.
    """
    radius = min(text.window, SEGMENT_TOKENS)
    distances = np.arange(1, radius + 1)[:, None] + np.arange(BLOCK)
    weights = 1 if text.fixed_window else 1 - (distances - 1) / text.window
    weights = np.where(distances <= radius, weights, 0)
    return np.append(1, np.minimum(weights.sum(axis=1) / full_weight, 1))


cdef class SkipGramBlocks(BlockWorker):
    """Scores a block of inputs against their neighbours and against negatives, as a weighted tile.

    An input's predictions share their negatives, so that one logit counts for several of them.
    A frequent word is always a neighbour, but only sometimes an input.
    """

    cdef PooledNegatives sampler
    # Word w is an input if 32 random bits are at most `input_thresholds[w]`.
    cdef const uint32_t[::1] input_thresholds
    cdef float step_scale
    cdef vector[int32_t] input_positions  # the last one is repeated to fill its block
    # The radius on one side exceeds k if 32 random bits are at most `radius_thresholds[k]`.
    cdef const uint32_t[::1] radius_thresholds
    cdef const float[::1] inverse_probabilities  # by distance from the block
    cdef float min_fraction, fraction_per_rate, clip
    cdef int min_negatives
    cdef vector[float] weights
    cdef double pairs  # the sum of their weights in this chunk
    # The control variate has running means of the chunk's inputs, negatives and their errors.
    cdef Control control
    cdef bint has_control
    cdef float min_mean_weight, mean_weight_per_step
    cdef Py_ssize_t tile_count

    def __init__(self, RowCache cache, inputs, losses, text, plan):
        super().__init__(cache, inputs, losses, text)
        (self.sampler,) = losses
        self.input_thresholds, self.step_scale = text.input_thresholds, plan.step_scale
        self.input_positions.resize(self.spans.size() + BLOCK)
        probabilities = compute_radius_probabilities(text, plan.full_pair_weight)
        self.radius_thresholds = (probabilities[1:] * UINT32_MAX).astype(np.uint32)
        self.inverse_probabilities = (1 / probabilities).astype(np.float32)
        self.min_fraction = plan.least_negative_share
        self.fraction_per_rate = plan.negative_share_per_rate
        self.min_negatives, self.clip = plan.fewest_block_negatives, plan.negative_clip
        self.has_control = plan.control_variate
        self.control.mean_input = <float*>cache.allocate(2 * cache.stride * sizeof(float))
        self.control.mean_output = self.control.mean_input + cache.stride
        self.min_mean_weight, self.mean_weight_per_step = text.mean_weights
        self.sampler.reserve_outputs(TILE_NEIGHBOURS + self.sampler.pool)
        self.weights.resize((TILE_NEIGHBOURS + self.sampler.pool) * BLOCK + LINE_FLOATS)

    cdef void train_windows(self, State* state, const Chunk* chunk) noexcept nogil:
        cdef const int32_t* positions = self.input_positions.data()
        cdef Py_ssize_t k, stop, first = 0, start = 0, count = self.select_inputs()
        cdef Py_ssize_t n = self.n_words, window = self.window
        cdef Step step
        self.pairs = self.control.error_sum = self.tile_count = 0
        memset(<float*>self.control.mean_input, 0, 2 * self.cache.stride * sizeof(float))
        for k in range(min(AHEAD, count)):
            self.inputs.enter(state, positions[k])
        while first < count:
            for k in range(first + AHEAD, min(first + AHEAD + BLOCK, count)):
                self.inputs.enter(state, positions[k])
            stop = positions[first + BLOCK - 1] + 1
            self.sampler.prefetch_ahead(state, min(start + window, n), min(stop + window, n))
            if self.decay.shape[0]:
                for k in range(start, stop):
                    if self.decay_steps[k]:
                        self.apply_decay(state, k)
            step.rate = self.step_scale * self.get_rate(chunk, positions[first])
            step.n_inputs = min(BLOCK, count - first)
            self.train_block(state, &step, positions + first)
            for k in range(step.n_inputs):
                self.inputs.leave(state, positions[first + k])
            first, start = first + BLOCK, stop
        self.prediction_count += <int64_t>(self.pairs + 0.5)

    cdef Py_ssize_t select_inputs(self) noexcept nogil:
        """Fill `input_positions`, and return their number."""
        cdef const uint32_t* thresholds = &self.input_thresholds[0]
        cdef int32_t* positions = self.input_positions.data()
        cdef Py_ssize_t position, k, count = 0
        cdef uint64_t seed = derive_seed(self.seed, 0)
        for position in range(self.n_words):
            positions[count] = position
            count += <uint32_t>next_random(&seed) <= thresholds[self.words[position]]
        for k in range(count, count + BLOCK if count else 0):
            positions[k] = positions[count - 1]
        return count

    cdef inline void train_block(
        self, State* state, Step* step, const int32_t* positions
    ) noexcept nogil:
        cdef Py_ssize_t k, tiles, first = positions[0], last = positions[BLOCK - 1]
        cdef uint32_t bits = get_random(self.seed, first)
        cdef float* inputs[BLOCK]
        cdef float* grad_targets[BLOCK]
        cdef float totals[BLOCK]
        for k in range(BLOCK):
            inputs[k] = self.inputs.rows[positions[k]]
            grad_targets[k] = self.inputs.grad_targets[positions[k]]
        step.inputs, step.grad_targets, step.weights = inputs, grad_targets, self.weights.data()

        # Antithetic radii on the two sides keep the tile sizes nearly constant.
        cdef Span neighbours = Span(
            first - self.draw_side_radius(bits, first - self.spans[first].left),
            last + self.draw_side_radius(~bits, self.spans[last].right - last),
        )
        tiles = 1 + (neighbours.right - neighbours.left) // TILE_NEIGHBOURS
        for k in range(tiles):
            step.n_outputs = self.list_neighbours(positions, step.n_inputs, neighbours, tiles, totals)
            self.control.first_negative = step.n_outputs
            self.add_negatives(step, first, neighbours.left, totals)
            if self.has_control and self.tile_count % MEAN_INTERVAL == 0:
                self.update_means(state, step, totals)
            self.cache.kernel.train_block(state, step, &self.control if self.has_control else NULL)
            self.tile_count += 1
            neighbours.left += 1

    cdef void update_means(self, State* state, const Step* step, const float* totals) noexcept nogil:
        """`totals` has each input's sum of weights, by which it counts in the mean."""
        cdef float** negatives = self.sampler.outputs + self.control.first_negative
        cdef int k, count = min(step.n_outputs - self.control.first_negative, BLOCK)
        cdef float total = totals[0] + totals[1] + totals[2] + totals[3]
        cdef float weights[BLOCK]
        cdef float earlier_weight = self.sampler.negative * (self.pairs - total)
        self.control.baseline = self.control.error_sum / max(earlier_weight, 1)
        cdef float weight = self.mean_weight_per_step * step.rate * self.control.baseline
        weight += self.min_mean_weight
        weight = max(min(weight, 1), <float>1 / (1 + self.tile_count // MEAN_INTERVAL))
        for k in range(count):
            weights[k] = weight / count
        self.update_mean(state, <float*>self.control.mean_output, negatives, count, weights)
        weight /= max(weight * total, <float>self.pairs / (1 + self.tile_count), FLT_MIN)
        for k in range(BLOCK):
            weights[k] = weight * totals[k]
        self.update_mean(state, <float*>self.control.mean_input, <float**>step.inputs, BLOCK, weights)

    cdef inline void update_mean(
        self, State* state, float* mean, float** rows, int count, const float* weights
    ) noexcept nogil:
        """Move `mean` towards each of up to BLOCK `rows`, by its fraction in `weights`."""
        cdef float* terms[1 + BLOCK]
        cdef float scales[1 + BLOCK]
        cdef int k
        terms[0], scales[0] = mean, 1
        for k in range(count):
            terms[1 + k], scales[1 + k] = rows[k], weights[k]
            scales[0] -= weights[k]
        self.cache.kernel.combine(state, terms, 1 + count, scales, mean)

    cdef inline Py_ssize_t draw_side_radius(
        self, uint32_t bits, Py_ssize_t max_radius
    ) noexcept nogil:
        cdef Py_ssize_t k, radius = 0
        for k in range(min(max_radius, self.radius_thresholds.shape[0])):
            radius += bits <= self.radius_thresholds[k]
        return radius

    cdef inline int list_neighbours(
        self,
        const int32_t* positions,
        int input_count,
        Span neighbours,
        int32_t spacing,
        float* totals,
    ) noexcept nogil:
        """Return the number of outputs listed, and set `totals` to each input's sum of weights.

        The tiles of a wide window are interleaved, so each has near and far neighbours.
        """
        cdef int32_t k, distance, is_pair, count = 0, index = neighbours.left
        cdef int32_t window = min(self.window, self.n_words)
        cdef float scale, slope = 0 if self.fixed_window else <float>1 / self.window
        cdef const float* inverse_probabilities = &self.inverse_probabilities[0]
        cdef float** rows = self.sampler.target_rows.data()
        cdef float** outputs = self.sampler.outputs
        cdef float* weights = self.weights.data()
        cdef int32_t[BLOCK] centres, lefts, rights
        cdef float[BLOCK] sums
        for k in range(BLOCK):
            centres[k], sums[k] = positions[k], 0
            lefts[k] = max(centres[k] - window, self.spans[centres[k]].left)
            rights[k] = min(centres[k] + window, self.spans[centres[k]].right)
        for k in range(input_count, BLOCK):
            rights[k] = -1
        while index <= neighbours.right:
            outputs[count] = rows[index]
            scale = inverse_probabilities[max(centres[0] - index, index - centres[BLOCK - 1], 0)]
            for k in range(BLOCK):
                distance = max(index - centres[k], centres[k] - index)
                is_pair = (lefts[k] <= index) & (index <= rights[k]) & (distance > 0)
                weights[k] = scale * (<float>1 - slope * (distance - 1)) * is_pair
                sums[k] += weights[k]
            weights += BLOCK
            count += 1
            index += spacing
        memcpy(totals, sums, sizeof(sums))
        return count

    cdef inline void add_negatives(
        self, Step* step, Py_ssize_t first, Py_ssize_t left, const float* totals
    ) noexcept nogil:
        """An input's negatives together weigh `negative` times as much as its neighbours."""
        cdef int j, k, listed = step.n_outputs, negative = self.sampler.negative
        cdef float total = 0, fraction = min(
            self.min_fraction + self.fraction_per_rate * step.rate, 1
        )
        cdef float weights[BLOCK]
        for k in range(BLOCK):
            total += totals[k]
        self.pairs += total
        cdef float classic_count = max(negative * total / BLOCK, 1)
        cdef int count = 1 + <int>(classic_count * fraction)
        count = min(max(count, self.min_negatives), self.sampler.pool)
        count -= (listed + count) & 1  # the kernel scores outputs two at a time
        cdef float** rows = self.sampler.select_negatives(first, count, first << 32 | left)
        for k in range(BLOCK):
            weights[k] = -negative * totals[k] / count
        cdef float* tile_weights = self.weights.data()
        for j in range(listed, listed + count):
            memcpy(tile_weights + j * BLOCK, weights, sizeof(weights))
        self.sampler.add_negatives(step, rows, count, skipped=NULL, clip=self.clip)
