"""Runs workers over one shuffle buffer: by Hogwild, in synchronous rounds, or on gathered rows."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.unistd cimport usleep

from w2v.runtime.kernel cimport flush_denormals
from w2v.training.kernel cimport LINE_FLOATS, State, prefetch
from w2v.training.row_cache cimport HogwildCache, RowCopy, SynchronousCache
from w2v.training.sampling cimport derive_seed
from w2v.training.worker cimport Segment, Chunk, Worker

# The spin time at a barrier. A longer wait means that another thread was descheduled.
cdef double SPIN_SECONDS = 300e-6
cdef int SLEEP_MICROSECONDS = 30
cdef double MAX_STALL_RATIO = 3  # to the time of a task
cdef int ROWS_AHEAD = 4  # that `GatherExecutor` prefetches


cdef class ChunkExecutor:
    """Call `set_buffer`, then `run_thread` on each thread. A thread may run several workers."""

    cdef readonly list workers
    cdef readonly int thread_count
    cdef vector[void*] pointers, caches
    cdef const uint32_t[::1] ids
    cdef const int64_t[:, ::1] segments
    cdef const float[::1] rates
    cdef Py_ssize_t segments_per_chunk, n_chunks
    cdef uint64_t seed
    cdef atomic[int64_t] next_chunk
    cdef atomic[int] is_stopping

    def __init__(self, list workers, int thread_count):
        cdef Worker worker
        self.workers, self.thread_count = workers, thread_count
        for worker in workers:
            self.pointers.push_back(<void*>worker)
            self.caches.push_back(<void*>worker.cache)

    def set_buffer(self, buffer, rates, Py_ssize_t first_chunk, uint64_t seed, uint64_t epoch):
        """`rates` holds the learning rate before each chunk, and after the last."""
        self.ids, self.segments = buffer.ids, buffer.segments
        self.segments_per_chunk = buffer.segments_per_chunk
        self.rates, self.n_chunks = rates, len(rates) - 1
        self.seed = derive_seed(seed, epoch + 1)
        self.next_chunk.store(first_chunk)
        self.is_stopping.store(False)

    def run_thread(self, int thread):
        raise NotImplementedError

    def stop(self):
        """Make `run_thread` return soon, with all changes merged."""
        self.is_stopping.store(True)

    @property
    def finished_chunk_count(self):
        return min(self.next_chunk.load(), self.n_chunks)

    cdef Chunk get_chunk(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t first = index * self.segments_per_chunk
        return Chunk(
            &self.ids[0],
            <const Segment*>&self.segments[first, 0],
            min(self.segments_per_chunk, self.segments.shape[0] - first),
            (self.seed >> 34) + index,
            self.seed,
            self.rates[index],
            self.rates[index + 1],
        )


cdef class HogwildExecutor(ChunkExecutor):
    """Each thread takes the next chunk as soon as it is idle, and writes rows without locks."""

    def run_thread(self, int thread):
        cdef Py_ssize_t worker, n_copies, size = self.pointers.size(), step = self.thread_count
        cdef int64_t index
        cdef Chunk chunk
        cdef vector[Py_ssize_t] own_workers = range(thread, size, step)
        with nogil:
            flush_denormals()
            for worker in own_workers:
                (<HogwildCache>self.caches[worker]).load_rows()
            worker = thread
            while not self.is_stopping.load():
                index = self.next_chunk.fetch_add(1)
                if index >= self.n_chunks:
                    break
                chunk = self.get_chunk(index)
                (<Worker>self.pointers[worker]).prepare(&chunk)
                (<Worker>self.pointers[worker]).train(&chunk)
                (<HogwildCache>self.caches[worker]).rate = chunk.first_rate
                (<HogwildCache>self.caches[worker]).merge_due()
                worker = worker + step if worker + step < size else thread
            for worker in own_workers:
                n_copies = (<HogwildCache>self.caches[worker]).n_copies
                (<HogwildCache>self.caches[worker]).merge_slots(n_copies)


cdef class SynchronousExecutor(ChunkExecutor):
    """In each round, worker k trains on the round's chunk k. Timing cannot change the result."""

    cdef vector[int32_t] counts  # by row; zero between rounds
    cdef vector[vector[RowCopy]] listed_copies, ordered_copies  # by thread
    cdef atomic[int64_t] arrivals, passed
    cdef bint is_stop_agreed

    def __init__(self, list workers, int thread_count, Py_ssize_t row_count):
        super().__init__(workers, thread_count)
        self.counts.resize(row_count)
        self.listed_copies.resize(thread_count)
        self.ordered_copies.resize(thread_count)

    def run_thread(self, int thread):
        cdef int64_t first = self.next_chunk.load()
        cdef int active
        with nogil:
            flush_denormals()
            while first < self.n_chunks:
                active = min(<int64_t>self.pointers.size(), self.n_chunks - first)
                self.prepare_round(thread, first, active)
                self.wait_at_barrier()
                self.train_round(thread, first, active)
                self.wait_at_barrier()
                self.merge_round(thread, active)
                first += active
                if thread == 0:
                    self.next_chunk.store(first)
                if self.is_stop_agreed:
                    break

    cdef void prepare_round(self, int worker, int64_t first, int active) noexcept nogil:
        cdef Chunk chunk
        while worker < active:
            chunk = self.get_chunk(first + worker)
            (<SynchronousCache>self.caches[worker]).clear_declared()
            (<Worker>self.pointers[worker]).prepare(&chunk)
            (<Worker>self.pointers[worker]).declare_rows(<SynchronousCache>self.caches[worker])
            worker += self.thread_count

    cdef void train_round(self, int worker, int64_t first, int active) noexcept nogil:
        cdef Chunk chunk
        while worker < active:
            chunk = self.get_chunk(first + worker)
            (<SynchronousCache>self.caches[worker]).rate = chunk.first_rate
            (<SynchronousCache>self.caches[worker]).copy_conflicts(self.caches.data(), active)
            (<Worker>self.pointers[worker]).train(&chunk)
            worker += self.thread_count

    cdef void merge_round(self, int thread, int active) noexcept nogil:
        """Merge this thread's partition of the rows, after a stable counting sort of the copies."""
        cdef vector[RowCopy]* listed = &self.listed_copies[thread]
        cdef vector[RowCopy]* ordered = &self.ordered_copies[thread]
        cdef int32_t* counts = self.counts.data()
        cdef int32_t worker, total = 0
        cdef RowCopy copy
        listed.clear()
        for worker in range(active):
            list_copies(<SynchronousCache>self.caches[worker], thread, self.thread_count, listed)
        for copy in listed[0]:
            counts[copy.row] += 1
        ordered.resize(listed.size())
        for copy in listed[0]:
            if counts[copy.row] > 0:  # from here on, it is the complement of the row's next index
                counts[copy.row], total = ~total, total + counts[copy.row]
            ordered[0][~counts[copy.row]] = copy
            counts[copy.row] -= 1
        for copy in listed[0]:
            counts[copy.row] = 0
        (<SynchronousCache>self.caches[0]).merge_copies(ordered.data(), total)

    cdef void wait_at_barrier(self) noexcept nogil:
        """Wait for all threads. The last to arrive decides for all whether to stop."""
        cdef int64_t arrival = self.arrivals.fetch_add(1)
        cdef double spin_until = get_time() + SPIN_SECONDS
        if (arrival + 1) % self.thread_count == 0:
            self.is_stop_agreed = self.is_stopping.load()
            self.passed.store(arrival + 1)
        while self.passed.load() <= arrival:
            if get_time() > spin_until:
                usleep(SLEEP_MICROSECONDS)


cdef void list_copies(
    SynchronousCache cache, uint32_t partition, uint32_t partition_count, vector[RowCopy]* copies
) noexcept nogil:
    cdef Py_ssize_t slot
    cdef uint32_t row
    for slot in range(cache.n_copies):
        row = cache.copied_rows[slot]
        # 16 adjacent rows share a partition, since their counts fill one cache line.
        if (row >> 4) % partition_count == partition:
            copies.push_back(RowCopy(cache.copies + slot * cache.stride, row))


cdef struct Table:
    Py_ssize_t first_row, row_count
    float* rows
    const float* locks  # or NULL


cdef struct Origin:
    float* row
    float lock


cdef class GatherExecutor(ChunkExecutor):
    """For unpadded tables outside `Weights`. A chunk trains copies of all the rows it declares.

    A round has a task for each worker to train, and then one for each to store its rows. Any thread
    may take a task, and timing cannot change the result.
    """

    cdef atomic[int64_t] started_tasks, finished_tasks
    cdef list arrays
    cdef vector[Table] tables
    cdef Py_ssize_t size
    cdef vector[vector[Origin]] origins  # by worker and slot
    cdef vector[float*] bases  # by worker, a padded row

    def __init__(self, list workers, int thread_count):
        super().__init__(workers, thread_count)
        cdef Worker worker
        self.origins.resize(len(workers))
        for worker in workers:
            self.bases.push_back(<float*>worker.cache.allocate(worker.cache.stride * sizeof(float)))

    def set_tables(self, list tables):
        """Each is its first row in `Weights`, its rows, and None or a factor on their updates."""
        cdef float[:, ::1] rows
        cdef const float[::1] locks
        self.arrays = tables
        self.tables.clear()
        for first_row, rows, locks in tables:
            assert locks is None or len(locks) == len(rows)
            if len(rows):
                self.size = rows.shape[1]
                self.tables.push_back(Table(first_row, len(rows), &rows[0, 0], NULL))
                if locks is not None:
                    self.tables.back().locks = &locks[0]

    def set_buffer(self, *arguments):
        super().set_buffer(*arguments)
        self.started_tasks.store(0)
        self.finished_tasks.store(0)

    @property
    def finished_chunk_count(self):
        return min(self.get_first_chunk(self.finished_tasks.load()), self.n_chunks)

    cdef int64_t get_first_chunk(self, int64_t task) noexcept nogil:
        cdef int64_t count = self.pointers.size()
        return self.next_chunk.load() + task // (2 * count) * count

    def run_thread(self, int thread):
        """Return early if another thread stalls, since on a busy machine one thread is faster."""
        cdef int64_t task, count = self.pointers.size()
        cdef double longest_task = SPIN_SECONDS, started, idle_since = get_time()
        with nogil:
            flush_denormals()
            while self.get_first_chunk(task := self.started_tasks.load()) < self.n_chunks:
                started = get_time()
                if task % (2 * count) == 0 and self.is_stopping.load():
                    break
                if self.finished_tasks.load() < task - task % count:
                    if started - idle_since > MAX_STALL_RATIO * longest_task:
                        break
                elif self.started_tasks.compare_exchange_strong(task, task + 1):
                    self.run_task(task % count, self.get_first_chunk(task), task // count % 2)
                    self.finished_tasks.fetch_add(1)
                    idle_since = get_time()
                    longest_task = max(longest_task, min(idle_since - started, 2 * longest_task))

    cdef void run_task(self, int worker, int64_t first, bint is_storing) noexcept nogil:
        cdef int active = min(<int64_t>self.pointers.size(), self.n_chunks - first)
        cdef Chunk chunk
        if worker < active and is_storing:
            self.scatter_rows(<SynchronousCache>self.caches[worker], worker, active)
        elif worker < active:
            chunk = self.get_chunk(first + worker)
            (<SynchronousCache>self.caches[worker]).clear_declared()
            (<Worker>self.pointers[worker]).prepare(&chunk)
            (<Worker>self.pointers[worker]).declare_rows(<SynchronousCache>self.caches[worker])
            self.gather_rows(<SynchronousCache>self.caches[worker], &self.origins[worker])
            (<Worker>self.pointers[worker]).train(&chunk)

    cdef void gather_rows(self, SynchronousCache cache, vector[Origin]* origins) noexcept nogil:
        """A declared row that is in no table is used in place."""
        cdef Py_ssize_t k, row, line, count = 0
        cdef Table table
        for k in range(cache.n_copies):
            cache.slots[cache.copied_rows[k]] = 0
        origins.clear()
        for k in range(cache.n_declared):
            for table in self.tables:
                row = cache.declared[k] - table.first_row
                if 0 <= row < table.row_count:
                    origins.push_back(
                        Origin(table.rows + row * self.size, table.locks[row] if table.locks else 1)
                    )
                    cache.slots[cache.declared[k]] = count + 1
                    cache.copied_rows[count] = cache.declared[k]
                    count += 1
        cache.n_copies = count
        for k in range(count):
            row = min(k + ROWS_AHEAD, count - 1)
            for line in range(self.size // LINE_FLOATS + 1):
                prefetch(origins[0][row].row + line * LINE_FLOATS)
            memcpy(cache.copies + k * cache.stride, origins[0][k].row, self.size * sizeof(float))

    cdef void scatter_rows(self, SynchronousCache cache, int worker, int active) noexcept nogil:
        """Of the workers that copied a row, the first merges the others' copies and stores it."""
        cdef Py_ssize_t k, row, slot, column, byte_count = self.size * sizeof(float)
        cdef int peer
        cdef float* trained
        cdef float* other
        cdef Origin origin
        cdef State state
        cache.init_state(&state)
        for k in range(cache.n_copies):
            row, origin = cache.copied_rows[k], self.origins[worker][k]
            trained = cache.copies + k * cache.stride
            for peer in range(active):
                slot = (<SynchronousCache>self.caches[peer]).slots[row] - 1
                if slot >= 0 and peer < worker:
                    origin.lock = 0
                    break
                if slot >= 0 and peer > worker:
                    other = (<SynchronousCache>self.caches[peer]).copies + slot * cache.stride
                    memcpy(self.bases[worker], origin.row, byte_count)
                    cache.merge(&state, trained, other, self.bases[worker], row)
            if origin.lock == 1:
                memcpy(origin.row, trained, byte_count)
            elif origin.lock:
                for column in range(self.size):
                    origin.row[column] += origin.lock * (trained[column] - origin.row[column])


cdef double get_time() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + time.tv_nsec * 1e-9
