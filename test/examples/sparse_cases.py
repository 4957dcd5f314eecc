"""What the sparse, fused and paged kernels in examples/kernels must compute, worked out with NumPy alone."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from case_kit import Array, Run, case, normal


@case
def paged_decode(rng: Generator) -> Iterator[Run]:
    for lengths, heads, share, page, step in (([150, 1, 0, 64, 17], 2, 4, 16, 64), ([45, 7], 1, 3, 5, 32)):
        seqs, width = len(lengths), -(-max(lengths) // page)
        pages = seqs * width + 3
        table = rng.permutation(pages)[:seqs * width].reshape(seqs, width).astype(np.int32)
        q = normal(rng, (seqs, heads * share, 64), np.float16)
        k, v = (np.full((pages, page, heads, 64), np.nan, np.float16) for _ in range(2))  # spare slots hold NaN
        want = np.zeros(q.shape)
        for s, length in enumerate(lengths):
            keys, values = (normal(rng, (length, heads, 64), np.float16) for _ in range(2))
            for t in range(length):
                k[table[s, t // page], t % page], v[table[s, t // page], t % page] = keys[t], values[t]
            for h in range(heads * share if length else 0):
                e = np.exp(keys[:, h // share].astype(float) @ q[s, h].astype(float) / 4)
                want[s, h] = e / e.sum() @ values[:, h // share].astype(float)
        yield Run(dict(seqs=seqs, heads=heads, pages=pages, width=width, gain=0.25, lengths=np.array(lengths, np.int32),
                       table=table, q=q, k=k, v=v, out=np.ones_like(q)),
                  dict(out=want.astype(np.float16)), tolerance=3e-3, defines=dict(G=share, PAGE=page, N=step))


@case
def moe_gemm(rng: Generator) -> Iterator[Run]:
    for tokens, n, k in ((53, 70, 75), (1, 5, 32)):
        x, w, y = normal(rng, (tokens, k), np.float16), normal(rng, (4, k, n), np.float16) / 8, normal(rng, (tokens, n))
        x[np.abs(x) < 2**-14] = w[np.abs(w) < 2**-14] = 0  # `@` may flush subnormals
        routes = np.array([rng.choice([0, 1, 3], 2, replace=False) for _ in range(tokens)])  # none to expert 2
        gates = (0.25 + rng.random((tokens, 2))).astype(np.float32)
        want = y.astype(float)
        for t, r in np.ndindex(tokens, 2):
            z = x[t].astype(float) @ w[routes[t, r]].astype(float)
            want[t] += gates[t, r] * z * (1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2
        expert, token, gate = np.full(7, -1, np.int32), np.full((7, 32), -1, np.int32), np.ones((7, 32), np.float32)
        block = 0
        for e in range(4):
            routed = rng.permutation(np.argwhere(routes == e))
            for start in range(0, len(routed), 32):
                ts, rs = routed[start:start + 32].T
                expert[block], token[block, :ts.size], gate[block, :ts.size] = e, ts, gates[ts, rs]
                block += 1
        yield Run(dict(tokens=tokens, experts=4, blocks=7, n=n, k=k, expert=expert, token=token, gate=gate,
                       x=x, w=w, y=y),
                  dict(y=want.astype(np.float32)), tolerance=2e-5)


@case
def layer_norm_backward(rng: Generator) -> Iterator[Run]:
    for m, n, rows, width in ((27, 333, 4, 512), (1, 512, 4, 512), (19, 7, 16, 8)):
        x = (normal(rng, (m, n)) * rng.uniform(0.5, 2, (m, 1)) + 3 * normal(rng, (m, 1))).astype(np.float16)
        dy, gain = (normal(rng, (m, n)) + 0.5 * x).astype(np.float16), 1 + normal(rng, n, np.float16) / 4
        dgain, dbias = normal(rng, n), normal(rng, n)
        mean, rstd = x.astype(float).mean(1), (x.astype(float).var(1) + 1e-5) ** -0.5
        normed = (x - mean[:, None]) * rstd[:, None]
        jacobians = [rstd[i] * (np.eye(n) - (1 + np.outer(normed[i], normed[i])) / n) for i in range(m)]
        dx = np.array([jacobians[i] @ (dy[i].astype(float) * gain) for i in range(m)])
        yield Run(dict(m=m, n=n, x=x, dy=dy, gain=gain, mean=mean.astype(np.float32), rstd=rstd.astype(np.float32),
                       dx=np.ones_like(x), dgain=dgain, dbias=dbias),
                  dict(dx=dx.astype(np.float16), dgain=(dgain + (dy * normed).sum(0)).astype(np.float32),
                       dbias=(dbias + dy.astype(float).sum(0)).astype(np.float32)),
                  tolerance=2e-3, defines=dict(R=rows, B=width))


@case
def cross_entropy(rng: Generator) -> Iterator[Run]:
    def run_of(logits: Array, labels: Array) -> Run:
        m, n = logits.shape
        e = np.exp(logits.astype(float) - logits.max(1, keepdims=True))
        chance, counted, truth = e / e.sum(1, keepdims=True), labels >= 0, np.arange(n) == labels[:, None]
        loss = np.zeros(m, np.float32)
        loss[counted] = -np.log(chance[truth])
        return Run(dict(m=m, n=n, labels=labels, logits=logits, loss=np.ones(m, np.float32),
                        guess=np.full(m, -1, np.int32)),
                   dict(loss=loss, guess=logits.argmax(1).astype(np.int32),
                        logits=((chance - truth) * counted[:, None]).astype(np.float32)))
    logits, labels = 3 * normal(rng, (6, 1301)) - 150, rng.integers(600, 1301, 6, np.int64)
    logits[0, [700, 701, 900, 1200]] = -135  # the first of equals wins
    logits[1, :600] = -np.inf
    logits[2, -1] = -130
    labels[3:5] = -100, 0
    yield run_of(logits, labels)
    yield run_of(normal(rng, (4, 3)), np.array([0, -1, 2, 1], np.int64))


@case
def rotary(rng: Generator) -> Iterator[Run]:
    for tokens, heads, half in ((37, 3, 24), (1, 1, 16)):
        ld, slots = heads * 64 + 40, tokens + 9
        x, cache = normal(rng, (tokens, ld), np.float16), normal(rng, (slots, heads, 64), np.float16)
        position, slot = rng.integers(1, 200, tokens), rng.permutation(np.arange(1, slots))[:tokens]
        slot[1::5] = -1
        spin = np.exp(1j * np.arange(200)[:, None] * 10000 ** (-np.arange(half) / half))
        new = x[:, :heads * 64].reshape(tokens, heads, 64).astype(float)
        z = (new[..., :half] + 1j * new[..., half:2 * half]) * spin[position, None]
        new[..., :half], new[..., half:2 * half] = z.real, z.imag
        want_x, want_cache = x.copy(), cache.copy()
        want_x[:, :heads * 64] = new.reshape(tokens, -1)
        want_cache[slot[slot >= 0]] = new[slot >= 0]
        yield Run(dict(tokens=tokens, heads=heads, positions=200, slots=slots, ld=ld,
                       places=np.stack([position, slot], 1).astype(np.int32),
                       turn=np.stack([spin.real, spin.imag], 1).astype(np.float32), x=x, cache=cache),
                  dict(x=want_x, cache=want_cache), tolerance=2e-3, defines=dict(H=half))


@case
def int4_gemm(rng: Generator) -> Iterator[Run]:
    for m, n, k, step, group in ((19, 77, 203, 32, 64), (1, 64, 256, 64, 128)):
        a, levels = normal(rng, (m, k), np.float16), rng.integers(0, 16, (-(-k // 8) * 8, n))
        scale = rng.uniform(0.02, 0.2, (-(-k // group), n)).astype(np.float16)
        zero = rng.integers(0, 16, scale.shape).astype(np.uint8)
        packed = sum(levels[i::8] * 16**i for i in range(8)).astype(np.uint32)
        w = (levels[:k] - zero.repeat(group, 0)[:k]) * scale.repeat(group, 0)[:k].astype(float)
        yield Run(dict(m=m, n=n, k=k, a=a, packed=packed, scale=scale, zero=zero, c=np.ones((m, n), np.float16)),
                  dict(c=(a.astype(float) @ w).astype(np.float16)), tolerance=3e-3, defines=dict(K=step, G=group))


@case
def conv2d(rng: Generator) -> Iterator[Run]:
    for (batch, h, w, c), (r, s), filters, stride, pad in (((2, 7, 9, 13), (3, 3), 37, 1, 1),
                                                           ((1, 12, 10, 3), (5, 2), 8, 2, 2)):
        x = rng.integers(-128, 128, (batch, h, w, c)).astype(np.int8)
        weight = rng.integers(-128, 128, (r, s, c, filters)).astype(np.int8)
        bias = rng.integers(-5000, 5000, filters).astype(np.int32)
        scale = rng.uniform(5e-4, 2e-3, filters).astype(np.float32)
        weight[..., 0], bias[0], scale[0] = rng.integers(-1, 2, (r, s, c)), 0, 0.25  # ties, which go to even
        padded = np.pad(x.astype(np.int64), ((0, 0), (pad, pad), (pad, pad), (0, 0)), constant_values=-7)
        slide = np.lib.stride_tricks.sliding_window_view
        windows = slide(slide(padded, r, 1), s, 2)[:, ::stride, ::stride]
        sums = np.einsum("bijcrs,rscf->bijf", windows, weight.astype(np.int64)) + bias
        want = np.clip(np.rint(sums.astype(np.float32) * scale), -128, 127).astype(np.int8).reshape(-1, filters)
        yield Run(dict(batch=batch, h=h, w=w, c=c, oh=sums.shape[1], ow=sums.shape[2], filters=filters,
                       stride=stride, pad=pad, blank=-7, x=x, weight=weight.reshape(-1, filters), bias=bias,
                       scale=scale, y=np.ones(want.shape, np.int8)),
                  dict(y=np.ascontiguousarray(want)), defines=dict(R=r, S=s))


@case
def compact(rng: Generator) -> Iterator[Run]:
    for n, threads, each in ((1203, 128, 4), (301, 64, 3), (1, 128, 4)):
        x = normal(rng, (4, n))
        x[0, ::7], x[0, 3::11] = np.nan, -0.5
        x[1], x[2] = np.abs(x[1]), -1 - np.abs(x[2])  # all kept, none kept
        kept, columns = np.full_like(x, -9), np.full(x.shape, -1, np.int32)
        want = dict(kept=kept.copy(), columns=columns.copy(), counts=(x > -0.5).sum(1).astype(np.int32))
        for row in range(4):
            at = np.flatnonzero(x[row] > -0.5)
            want["kept"][row, :at.size], want["columns"][row, :at.size] = x[row, at], at
        yield Run(dict(rows=4, n=n, limit=-0.5, x=x, kept=kept, columns=columns, counts=np.full(4, -1, np.int32)),
                  want, tolerance=0, defines=dict(T=threads, V=each))


@case
def last_block_sum(rng: Generator) -> Iterator[Run]:
    for n, blocks in ((5003, 7), (300, 64), (77, 1), (0, 3)):
        x = 2 + normal(rng, n)
        partial = np.bincount(np.arange(n) // 128 % blocks, x, blocks)
        yield Run(dict(n=n, blocks=blocks, x=x, partial=np.full(blocks, 1000, np.float32), done=np.zeros(1, np.int32),
                       total=np.ones(1, np.float32)),
                  dict(partial=partial.astype(np.float32), total=[x.sum(dtype=float)]))


@case
def hash_insert(rng: Generator) -> Iterator[Run]:
    def home(key: int, size: int) -> int:
        return key * 0x9E3779B1 % 2**32 * size >> 32

    def table_of(keys: Array, size: int) -> Array:
        """Plain linear probing, greatest key first."""
        table = np.zeros(size, np.uint32)
        for key in sorted(set(keys.tolist()) - {0}, reverse=True):
            at = home(key, size)
            while table[at]:
                at = (at + 1) % size
            table[at] = key
        return table
    for n, size, distinct, present, bits in ((421, 331, 250, 0, 32), (150, 97, 70, 30, 21), (130, 5, 1, 0, 9)):
        pool = rng.integers(1, 2**bits, distinct).astype(np.uint32)
        keys = rng.choice(pool, n)
        keys[5::50] = 0
        if distinct > 1:
            wrapping = [key for key in range(2**bits - 2000, 2**bits) if home(key, size) == size - 1]
            keys[:3] = wrapping[:3]
        before, after = table_of(pool[:present], size), table_of(np.append(pool[:present], keys), size)
        yield Run(dict(n=n, size=size, keys=keys, table=before, used=np.array([np.count_nonzero(before)], np.int32),
                       bits=np.zeros(1, np.int32)),
                  dict(table=after, used=[np.count_nonzero(after)], bits=[int(keys.max()).bit_length()]))
