"""Spreading a step of training over the cores, repeatably and with progress."""

import os
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

Progress = Callable[[str, int, int], None]  # step, done, total; it may raise to cancel

CHUNK = 128


@dataclass(frozen=True)
class Work:
    seed: int
    progress: Progress

    def rng(self, step: str, index: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(step.encode()), index])

    def map[Item, Result](
        self, step: str, job: Callable[[Item, np.random.Generator], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Each item has a generator of its own, so the result does not depend on the number of cores."""
        results = []
        self.progress(step, 0, len(items))
        pool, opencv_threads = ThreadPoolExecutor(os.process_cpu_count()), cv2.getNumThreads()
        cv2.setNumThreads(1)  # the libraries' own threads would only spin beside ours
        try:
            with threadpool_limits(1):
                for result in pool.map(lambda i: job(items[i], self.rng(step, i)), range(len(items))):
                    results.append(result)
                    self.progress(step, len(results), len(items))
        finally:
            pool.shutdown(cancel_futures=True)
            cv2.setNumThreads(opencv_threads)
        return results

    def repeat[Result](self, step: str, job: Callable[[int, np.random.Generator], Result], count: int) -> list[Result]:
        """`map` over range(count), for jobs so short that they are better done in chunks."""
        chunks = [range(first, min(first + CHUNK, count)) for first in range(0, count, CHUNK)]
        return [r for chunk in self.map(step, lambda chunk, rng: [job(i, rng) for i in chunk], chunks) for r in chunk]
