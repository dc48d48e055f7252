"""Replays a trace through the rules of PyTorch's CUDA caching allocator, to see how much memory it would reserve.

The rules are the defaults of c10/cuda/CUDACachingAllocator.cpp for its pool of large blocks, on one stream.
"""

from dataclasses import dataclass
from typing import NamedTuple
from unittest.mock import patch

import torch

from tests.oracles import trace_memory

MIB = 2**20
SMALL_SIZE = 1 * MIB  # kSmallSize. Requests up to this size have a pool of their own, and no such remainder is cut off.
MIN_LARGE_ALLOC = 10 * MIB  # kMinLargeAlloc. A smaller request takes a segment of LARGE_BUFFER.
LARGE_BUFFER = 20 * MIB  # kLargeBuffer
ROUND_LARGE = 2 * MIB  # kRoundLarge
FREED = -1


class Event(NamedTuple):
    storage: int
    size: int  # or FREED


def record(config, recipe):
    """The events of a training run. Of the model's building, only the weights that stay are kept."""
    built, events = {}, []

    class Recorder(trace_memory.Tracker):
        def allocate(self, meta):
            tensor = super().allocate(meta)
            if isinstance(meta, torch.Tensor):
                storage = id(tensor.untyped_storage())
                size = self.storages[storage][0]
                if self.phase == "build":
                    built[storage] = size
                else:
                    events.append(Event(storage, size))
            return tensor

        def free(self, key):
            super().free(key)
            if self.phase == "build":
                del built[key]
            else:
                events.append(Event(key, FREED))

    with patch.object(trace_memory, "Tracker", Recorder):
        peak = trace_memory.trace(config, recipe)["peak_bytes"]
    return [Event(*weight) for weight in built.items()] + events, peak


@dataclass(eq=False)
class Block:
    address: int
    size: int
    before: "Block | None" = None  # in the same segment
    after: "Block | None" = None


class Allocator:
    def __init__(self, capacity):
        self.capacity = capacity
        self.cached = set()
        self.reserved = self.most_reserved = self.next_address = 0

    def allocate(self, size):
        large_enough = [block for block in self.cached if block.size >= size]
        block = min(large_enough, key=lambda each: (each.size, each.address)) if large_enough else self._segment(size)
        self.cached.discard(block)
        if block.size - size > SMALL_SIZE:
            rest = Block(block.address + size, block.size - size, before=block, after=block.after)
            if block.after:
                block.after.before = rest
            block.size, block.after = size, rest
            self.cached.add(rest)
        return block

    def free(self, block):
        self.cached.add(block)
        if block.after in self.cached:
            self._join_with_next(block)
        if block.before in self.cached:
            self._join_with_next(block.before)

    def _join_with_next(self, block):
        self.cached.remove(block.after)
        block.size += block.after.size
        block.after = block.after.after
        if block.after:
            block.after.before = block

    def _segment(self, request):
        size = LARGE_BUFFER if request < MIN_LARGE_ALLOC else -(-request // ROUND_LARGE) * ROUND_LARGE
        if self.reserved + size > self.capacity:
            whole_segments = {block for block in self.cached if not block.before and not block.after}
            self.cached -= whole_segments
            self.reserved -= sum(block.size for block in whole_segments)
        if self.reserved + size > self.capacity:
            raise MemoryError(f"{size:,} bytes do not fit beside {self.reserved:,}")
        self.reserved += size
        self.most_reserved = max(self.most_reserved, self.reserved)
        self.next_address += size
        return Block(self.next_address - size, size)


def most_reserved(events, capacity=float("inf")):
    """Raises MemoryError where PyTorch would run out of memory."""
    allocator, live = Allocator(capacity), {}
    for storage, size in events:
        if size > SMALL_SIZE:
            live[storage] = allocator.allocate(size)
        elif size == FREED and storage in live:
            allocator.free(live.pop(storage))
    return allocator.most_reserved
