"""Three of the sparse and fused examples in Triton, with the parameters, tiles and algorithms of their .hed files.

As in Heddle's, offsets into the large tensors have 64 bits, and spare routes and tokens are masked.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def paged_decode(seqs, heads, pages, width, gain, lengths, table, q, k, v, out,
                 G: tl.constexpr, D: tl.constexpr, PAGE: tl.constexpr, N: tl.constexpr):
    seq, head = tl.program_id(0), tl.program_id(1)
    features = tl.arange(0, D)[None, :]
    own = ((seq * heads + head) * G + tl.arange(0, G)[:, None]) * D + features
    length = tl.load(lengths + seq)
    if length == 0:
        tl.store(out + own, tl.zeros((G, D), tl.float16))
        return
    query = tl.load(q + own)
    peak = tl.full((G,), -float("inf"), tl.float32)
    total = tl.zeros((G,), tl.float32)
    acc = tl.zeros((G, D), tl.float32)
    for j in range(0, length, N):
        token = j + tl.arange(0, N)
        inside = token < length
        page = tl.load(table + seq * width + token // PAGE, inside, 0).to(tl.int64)
        at = (((page * PAGE + token % PAGE) * heads + head) * D)[:, None] + features
        raw = tl.dot(query, tl.trans(tl.load(k + at, inside[:, None], 0.0)))
        score = tl.where(inside[None, :], raw * gain, -float("inf"))
        higher = tl.maximum(peak, tl.max(score, 1))
        weight = tl.exp(score - higher[:, None])
        fade = tl.exp(peak - higher)
        total = total * fade + tl.sum(weight, 1)
        acc = tl.dot(weight.to(tl.float16), tl.load(v + at, inside[:, None], 0.0), acc * fade[:, None])
        peak = higher
    tl.store(out + own, (acc / total[:, None]).to(tl.float16))


@triton.jit
def moe_gemm(tokens, experts, blocks, n, k, expert, token, gate, x, w, y,
             M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    e = tl.load(expert + tl.program_id(0))
    if e < 0:
        return
    routes = tl.program_id(0) * M + tl.arange(0, M)[:, None]
    rows = tl.load(token + routes).to(tl.int64)
    columns = tl.program_id(1) * N + tl.arange(0, N)[None, :]
    inner = tl.arange(0, K)
    left = x + rows * k + inner[None, :]
    right = w + e.to(tl.int64) * k * n + (inner[:, None] * n + columns)
    acc = tl.zeros((M, N), tl.float32)
    for j in range(0, k, K):
        a = tl.load(left, (rows >= 0) & (inner[None, :] < k - j), 0.0)
        b = tl.load(right, (inner[:, None] < k - j) & (columns < n), 0.0)
        acc = tl.dot(a, b, acc)
        left += K
        right += K * n
    gelu = 0.5 * acc * (1.0 + tl.erf(acc * 0.70710678))
    tl.atomic_add(y + rows * n + columns, gelu * tl.load(gate + routes), (rows >= 0) & (columns < n), sem="relaxed")


@triton.jit
def cross_entropy(m, n, labels, logits, loss, guess, B: tl.constexpr):
    row = tl.program_id(0)
    logits += row.to(tl.int64) * n
    lanes = tl.arange(0, B)
    peak = -float("inf")
    best = 0
    for j in range(0, n, B):
        top, place = tl.max(tl.load(logits + j + lanes, j + lanes < n, -float("inf")), 0, return_indices=True)
        best = tl.where(top > peak, j + place, best)
        peak = tl.maximum(peak, top)
    tl.store(guess + row, best)
    label = tl.load(labels + row)
    if label < 0:
        tl.store(loss + row, 0.0)
        for j in range(0, n, B):
            tl.store(logits + j + lanes, 0.0, j + lanes < n)
        return
    truth = tl.load(logits + label)
    others = tl.zeros((B,), tl.float32)
    for j in range(0, n, B):
        part = tl.load(logits + j + lanes, j + lanes < n, -float("inf"))
        others += tl.where(j + lanes == best, 0.0, tl.exp(part - peak))
    # Its barrier also keeps the load of `truth` ahead of the stores below.
    rest = tl.sum(others, 0)
    tl.store(loss + row, peak - truth + libdevice.log1p(rest))
    for j in range(0, n, B):
        chance = tl.exp(tl.load(logits + j + lanes, j + lanes < n) - peak) / (1.0 + rest)
        tl.store(logits + j + lanes, chance - (j + lanes == label.to(tl.int32)).to(tl.float32), j + lanes < n)
