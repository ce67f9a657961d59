"""The emulated card: what it claims to be, and counts of the work that it was given."""

from collections import Counter

MAX_SHARED_BYTES = {75: 64 << 10, 80: 163 << 10, 86: 99 << 10, 89: 99 << 10, 90: 227 << 10}


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(f"Out of memory allocating {size:,} bytes.")


class Gpu:
    """Tests get the one instance from the ``emulated`` fixture, and may change its settings."""

    def __init__(self):
        self.compute_capability = 90
        self.free_bytes = 2 << 30  # one array larger than this raises OutOfMemoryError
        self.seed = 0  # of the order of threads and blocks; each launch advances it
        self.issued = {}  # a Counter under a kernel's name gets its warps' PTX instructions
        self.reset()

    def reset(self):
        """Zero the counts."""
        self.kernels = Counter()  # launches by name
        self.shapes = {}  # by (text, name): the last launch's threads and dynamic shared bytes
        self.operations = 0  # calls of CuPy's own routines, each of which launches at least once
        self.syncs = 0
        self.bytes_to_host = 0
        self.bytes_to_device = 0
        self.largest_array = 0  # bytes
        self.largest_pinned = 0  # bytes that one upload staged in pinned memory
        self.pool_flushes = 0

    @property
    def launches(self):
        return self.kernels.total()

    @property
    def max_shared_bytes(self):
        return MAX_SHARED_BYTES[self.compute_capability]

    def allocate(self, size):
        if size > self.free_bytes:
            raise OutOfMemoryError(size, 0)
        self.largest_array = max(self.largest_array, size)

    def download(self, size):
        self.syncs += 1
        self.bytes_to_host += size


gpu = Gpu()
