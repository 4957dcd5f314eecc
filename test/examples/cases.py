"""What each kernel in examples/kernels must compute, worked out with NumPy alone."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from case_kit import Run, bf16, case, normal, widen


@case
def saxpy(rng: Generator) -> Iterator[Run]:
    for n in (1000, 1, 0):
        x, y = normal(rng, n), normal(rng, n)
        yield Run(dict(n=n, a=2.5, x=x, y=y), dict(y=2.5 * x + y))


@case
def scale(rng: Generator) -> Iterator[Run]:
    x = normal(rng, 513)
    yield Run(dict(n=513, a=-3.0, x=x, y=normal(rng, 513)), dict(y=-3 * x))
    yield Run(dict(n=513, a=-3.0, x=x, y="@x"), dict(x=-3 * x))
    yield Run(dict(n=255, a=-3.0, x=x, y="@x+1020"), dict(x=np.concatenate([x[:255], -3 * x[:255], x[510:]])))


@case
def reload(rng: Generator) -> Iterator[Run]:
    x = rng.integers(-1000, 1000, 300).astype(np.int32)
    yield Run(dict(n=300, x=x, y=0 * x, z=x.copy()), dict(y=x + 1, z=0 * x))
    yield Run(dict(n=300, x=x, y="@x", z=x.copy()), dict(x=x + 1, z=0 * x + 1))


@case
def unflatten(rng: Generator) -> Iterator[Run]:
    flat = rng.integers(-2**31 + 1, 2**31, 300).astype(np.int32)
    flat[:4] = 0, 2**31 - 1, -2**31 + 1, -1
    for width in (7, 1, -1, 1024, -641, 2**31 - 1, -2**31):
        flat = flat.copy()
        flat[4] = -2**31 + (width == -1)  # NumPy does not wrap MIN / -1
        rest = np.fmod(flat, np.int32(width))
        out = np.zeros((300, 2), np.int32)
        yield Run(dict(n=300, width=width, level=3, flat=flat, spare=normal(rng, 300), out=out),
                  dict(out=np.stack([(flat - rest) // width, rest], 1).astype(np.int32)))


@case
def collatz(rng: Generator) -> Iterator[Run]:
    def steps(v: int) -> int:
        return 0 if v == 1 else 1 + steps(v // 2 if v % 2 == 0 else 3 * v + 1)
    start = rng.integers(1, 2**36, 100).astype(np.uint64)
    start[:2] = 1, 27
    yield Run(dict(n=100, start=start, steps=np.zeros(100, np.int32)),
              dict(steps=np.array([steps(int(v)) for v in start], np.int32)))


@case
def spmv(rng: Generator) -> Iterator[Run]:
    dense = normal(rng, (150, 90), np.float64) * (rng.random((150, 90)) < rng.random((150, 1)) - 0.3)
    rows, cols = np.nonzero(dense)
    x = normal(rng, 90, np.float64)
    yield Run(dict(rows=150, cols=90, nnz=rows.size, start=np.searchsorted(rows, np.arange(151)).astype(np.int32),
                   col=cols.astype(np.int32), value=dense[rows, cols], x=x, y=np.ones(150)),
              dict(y=dense @ x), tolerance=1e-12)


@case
def quantize(rng: Generator) -> Iterator[Run]:
    x, y = normal(rng, (9, 50), np.float16), np.full((9, 47), 99, np.int8)
    x[0, :3] = np.nan, np.inf, -np.inf
    want = y.copy()
    want[:, :45] = np.clip(np.trunc(np.nan_to_num(x[:, :45].astype(float) * 64)), -128, 127)
    yield Run(dict(m=9, n=45, ldx=50, ldy=47, gain=64.0, x=x, y=y), dict(y=want))


@case
def jacobi(rng: Generator) -> Iterator[Run]:
    for h, w in ((10, 514), (5, 77), (3, 3)):
        x, y = normal(rng, (h, w)), normal(rng, (h, w))
        want = y.copy()
        want[1:-1, 1:-1] = sum((0.5, 0.1, 0.025)[abs(p - 1) + abs(q - 1)] * x[p:h - 2 + p, q:w - 2 + q]
                               for p in range(3) for q in range(3))
        yield Run(dict(h=h, w=w, x=x, y=y), dict(y=want))


@case
def blur(rng: Generator) -> Iterator[Run]:
    for h, w in ((8, 128), (7, 45)):
        weight, x = normal(rng, (5, 5), np.float64), normal(rng, (h + 4, w + 4), np.float64)
        want = sum(weight[p, q] * x[p:p + h, q:q + w] for p in range(5) for q in range(5))
        yield Run(dict(h=h, w=w, weight=weight, x=x, y=np.zeros((h, w))), dict(y=want), tolerance=1e-12)


@case
def laplacian(rng: Generator) -> Iterator[Run]:
    for shape in ((10, 4, 130), (3, 5, 41)):
        x, y = normal(rng, shape), normal(rng, shape)
        want, inner = y.copy(), np.s_[1:-1, 1:-1, 1:-1]
        want[inner] = (sum(np.roll(x, by, axis) for by in (-1, 1) for axis in range(3)) - 6 * x)[inner]
        yield Run(dict(d=shape[0], h=shape[1], w=shape[2], x=x, y=y), dict(y=want))


@case
def red_black(rng: Generator) -> Iterator[Run]:
    x = normal(rng, 601)
    want = x.copy()
    want[1::2] = 0.5 * (x[:-1:2] + x[2::2])
    yield Run(dict(n=300, x=x), dict(x=want))


@case
def move(rng: Generator) -> Iterator[Run]:
    x = rng.integers(0, 2**32, 1000).astype(np.uint32)
    for n, source, target in ((300, 0, 600), (256, 10, 10)):
        want = x.copy()
        want[target:target + n] = x[source:source + n][::-1]
        yield Run(dict(size=1000, n=n, source=source, target=target, x=x), dict(x=want))


@case
def fill(rng: Generator) -> Iterator[Run]:
    yield Run(dict(n=3001, value=200, x=np.zeros(3001, np.uint8)), dict(x=np.full(3001, 200, np.uint8)))


@case
def transpose(rng: Generator) -> Iterator[Run]:
    for m, n, side in ((64, 96, 32), (33, 70, 32), (33, 70, 16)):
        x = normal(rng, (m, n))
        yield Run(dict(m=m, n=n, x=x, y=normal(rng, (n, m))), dict(y=x.T), tolerance=0, defines=dict(T=side))


@case
def tree_sum(rng: Generator) -> Iterator[Run]:
    x = rng.integers(-1000, 1000, 700).astype(np.int32)
    yield Run(dict(n=700, x=x, sums=np.zeros(3, np.int32)),
              dict(sums=np.add.reduceat(x, [0, 256, 512]).astype(np.int32)))


@case
def scan(rng: Generator) -> Iterator[Run]:
    x = rng.integers(-1000, 1000, (3, 256)).astype(np.int32)
    yield Run(dict(rows=3, x=x, y=np.zeros_like(x)), dict(y=x.cumsum(1).astype(np.int32)))


@case
def ping_pong(rng: Generator) -> Iterator[Run]:
    for steps in (9, 0):
        want = x = normal(rng, (2, 256))
        for _ in range(steps):
            want = 0.5 * (np.roll(want, 1, 1) + np.roll(want, -1, 1))
        yield Run(dict(rings=2, steps=steps, x=x, y=np.zeros_like(x)), dict(y=want))


@case
def views(rng: Generator) -> Iterator[Run]:
    x = rng.integers(0, 2**32, 256).astype(np.uint32)
    yield Run(dict(x=x, y=np.zeros_like(x)), dict(y=(x + 1)[::-1].reshape(16, 16).T.ravel() + x * 3))


@case
def histogram(rng: Generator) -> Iterator[Run]:
    x = (rng.random(5000) ** 3 * 256).astype(np.uint8)
    yield Run(dict(n=5000, x=x, counts=np.ones(256, np.uint32)),
              dict(counts=(np.bincount(x, minlength=256) + 1).astype(np.uint32)))


@case
def zero_trips(rng: Generator) -> Iterator[Run]:
    x = rng.integers(-1000, 1000, 256).astype(np.int32)
    for n in (0, 3):
        yield Run(dict(n=n, x=x, y=np.zeros_like(x)),
                  dict(y=x[::-1] + sum(np.roll(x, -64 * i - 64) for i in range(n))))


@case
def matvec(rng: Generator) -> Iterator[Run]:
    a, x = normal(rng, (140, 300)), normal(rng, 300)
    yield Run(dict(m=140, n=300, a=a, x=x, y=np.zeros(140, np.float32)), dict(y=a @ x))


@case
def partial_wave(rng: Generator) -> Iterator[Run]:
    x = rng.integers(0, 2**32, 100).astype(np.uint32)
    x[:3] = 98304, 109226, 2**32 - 1
    want = np.zeros_like(x)
    want[:80] = x[79::-1] // 192 + x[np.arange(80) // 2] % 320
    yield Run(dict(x=x, y=np.zeros_like(x)), dict(y=want))


@case
def short_tile(rng: Generator) -> Iterator[Run]:
    x, y = np.arange(1, 49, dtype=np.int32), np.full(1024, -1, np.int32)
    for n in (1, 1021):
        want = np.where(np.arange(1024) < n, np.arange(1024) + 1176, -1).astype(np.int32)
        yield Run(dict(n=n, x=x, y=y), dict(y=want))


@case
def gemm(rng: Generator) -> Iterator[Run]:
    usual: dict[str, int] = {}
    small = dict(M=64, N=32, K=16)
    for m, n, k, defines in ((128, 256, 2048, usual), (130, 77, 101, usual), (5, 3, 0, usual), (100, 100, 100, small)):
        a, b = normal(rng, (m, k), np.float16), normal(rng, (k, n), np.float16)
        yield Run(dict(m=m, n=n, k=k, a=a, b=b, c=np.ones((m, n), np.float16)),
                  dict(c=(a.astype(float) @ b.astype(float)).astype(np.float16)), tolerance=2e-3, defines=defines)
    # Exact in f32, but the sums pass through values that f16 cannot hold.
    a, b = (rng.integers(1, 9, shape).astype(np.float16) for shape in ((40, 512), (512, 24)))
    b[256:] *= -1
    yield Run(dict(m=40, n=24, k=512, a=a, b=b, c=np.ones((40, 24), np.float16)),
              dict(c=(a.astype(float) @ b.astype(float)).astype(np.float16)), tolerance=0)


@case
def linear(rng: Generator) -> Iterator[Run]:
    m, n, k = 70, 200, 768
    x, w, bias = bf16(normal(rng, (m, k))), bf16(normal(rng, (n, k))), normal(rng, n)
    yield Run(dict(m=m, n=n, k=k, x=x, w=w, bias=bias, y=np.ones((m, n), np.uint16)),
              dict(y=bf16(np.maximum(widen(x) @ widen(w).T + bias, 0))), tolerance=1e-2, is_bf16=True)


@case
def softmax(rng: Generator) -> Iterator[Run]:
    for n, spread in ((1024, 30), (781, 30), (1, 30), (1001, 1)):
        x = spread * normal(rng, (5, n)) - 200
        e = np.exp(x.astype(float) - x.max(1, keepdims=True))
        want = (e / e.sum(1, keepdims=True)).astype(np.float32)
        yield Run(dict(m=5, n=n, x=x, y=np.zeros_like(x)), dict(y=want))
    yield Run(dict(m=5, n=n, x=x, y="@x"), dict(x=want))


@case
def attention(rng: Generator) -> Iterator[Run]:
    q, k, v = (normal(rng, (2, 150, 64), np.float16) for _ in range(3))
    score = np.where(np.tri(150, dtype=bool), q.astype(float) @ k.astype(float).swapaxes(1, 2) / 8, -np.inf)
    e = np.exp(score - score.max(2, keepdims=True))
    yield Run(dict(heads=2, n=150, gain=0.125, q=q, k=k, v=v, out=np.zeros_like(q)),
              dict(out=(e / e.sum(2, keepdims=True) @ v).astype(np.float16)), tolerance=4e-3)
