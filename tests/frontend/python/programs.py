"""Functions as people write them, each with arguments to call it with."""

import math
from math import sqrt

import numpy as np

rng = np.random.default_rng(0)
PROGRAMS = {}
DT, SOFTENING, RADIUS = 0.01, 1e-2, 2
WEIGHTS = np.array([1, 4, 6, 4, 1]) / 16
STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0))


def floats(*shape, dtype=np.float64):
    return rng.standard_normal(shape).astype(dtype)


def ints(high, *shape, dtype=np.int32, low=0):
    return rng.integers(low, high, shape).astype(dtype)


def definite(n):
    a = floats(n, n)
    return a @ a.T + n * np.eye(n)


def called_with(*args):
    def register(function):
        PROGRAMS[function.__name__] = function, args
        return function

    return register


@called_with(floats(4, 5), floats(5, 3), floats(4, 3))
def matmul(a, b, c):
    n, m = c.shape
    for i in range(n):
        for j in range(m):
            s = 0.0
            for k in range(a.shape[1]):
                s += a[i, k] * b[k, j]
            c[i, j] = s


@called_with(1.5, 1.2, floats(4, 3, dtype="f"), floats(4, 5, dtype="f"), floats(5, 3, dtype="f"))
def gemm(alpha, beta, C, A, B):
    C[:] = alpha * A @ B + beta * C


@called_with(3, floats(6, 7), floats(6, 7))
def jacobi(steps, A, B):
    for _ in range(1, steps):
        B[1:-1, 1:-1] = 0.25 * (A[1:-1, :-2] + A[1:-1, 2:] + A[2:, 1:-1] + A[:-2, 1:-1])
        A[1:-1, 1:-1] = 0.25 * (B[1:-1, :-2] + B[1:-1, 2:] + B[2:, 1:-1] + B[:-2, 1:-1])


@called_with(3, 6, floats(6, 6))
def seidel(steps, N, A):
    for _ in range(steps - 1):
        for i in range(1, N - 1):
            A[i, 1:-1] += A[i - 1, :-2] + A[i - 1, 1:-1] + A[i, 2:] + A[i + 1, 2:]
            for j in range(1, N - 1):
                A[i, j] += A[i, j - 1]
                A[i, j] /= 9.0


@called_with(floats(2, 3, 5, dtype="f"))
def softmax(x):
    top = np.max(x, axis=-1, keepdims=True)
    e = np.exp(x - top)
    return e / np.sum(e, axis=-1, keepdims=True)


@called_with(floats(3, 5, dtype="f"), floats(5, dtype="f"), floats(5, dtype="f"))
def layer_norm(x, gain, bias, eps=1e-5):
    return gain * (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1)[:, None] + eps) + bias


@called_with(definite(5))
def cholesky(A):
    A[0, 0] = np.sqrt(A[0, 0])
    for i in range(1, A.shape[0]):
        for j in range(i):
            A[i, j] -= np.dot(A[i, :j], A[j, :j])
            A[i, j] /= A[j, j]
        A[i, i] -= np.dot(A[i, :i], A[i, :i])
        A[i, i] = np.sqrt(A[i, i])


@called_with(definite(5))
def lu(A):
    n = len(A)
    for k in range(n - 1):
        A[k + 1 :, k] /= A[k, k]
        A[k + 1 :, k + 1 :] -= np.outer(A[k + 1 :, k], A[k, k + 1 :])
    return A


@called_with(definite(5), floats(5))
def back_substitution(U, y):
    x = np.zeros_like(y)
    for i in range(len(y) - 1, -1, -1):
        x[i] = (y[i] - U[i, i + 1 :] @ x[i + 1 :]) / U[i, i]
    return x


@called_with(floats(6) / 9)
def durbin(r):
    y = np.empty_like(r)
    alpha, beta = -r[0], 1.0
    y[0] = -r[0]
    for k in range(1, r.shape[0]):
        beta *= 1.0 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


@called_with(floats(5, 3))
def gram_schmidt(A):
    Q = np.zeros_like(A)
    R = np.zeros((A.shape[1], A.shape[1]), dtype=A.dtype)
    for k in range(A.shape[1]):
        R[k, k] = np.linalg.norm(A[:, k])
        Q[:, k] = A[:, k] / R[k, k]
        for j in range(k + 1, A.shape[1]):
            R[k, j] = np.dot(Q[:, k], A[:, j])
            A[:, j] -= Q[:, k] * R[k, j]
    return Q, R


@called_with(4, 6.0, floats(6, 4))
def correlation(M, float_n, data):
    mean = np.mean(data, axis=0)
    stddev = np.std(data, axis=0)
    stddev[stddev <= 0.8] = 1.0
    data -= mean
    data /= np.sqrt(float_n) * stddev
    corr = np.eye(M, dtype=data.dtype)
    for i in range(M - 1):
        corr[i + 1 : M, i] = corr[i, i + 1 : M] = data[:, i] @ data[:, i + 1 : M]
    return corr


@called_with(ints(20, 5, 5))
def floyd_warshall(path):
    for k in range(path.shape[0]):
        path[:] = np.minimum(path[:], np.add.outer(path[:, k], path[k, :]))


@called_with(definite(4), floats(4), 3)
def conjugate_gradients(A, b, iterations):
    x = np.zeros(len(b))
    r = b - A @ x
    p = r.copy()
    old = r @ r
    for _ in range(iterations):
        Ap = A @ p
        alpha = old / (p @ Ap)
        x = x + alpha * p
        r -= alpha * Ap
        new = r @ r
        p = r + (new / old) * p
        old = new
    return x


@called_with(floats(7), 3)
def heat_with_two_buffers(start, steps):
    u, v = start.copy(), start.copy()
    for _ in range(steps):
        v[1:-1] = u[1:-1] + DT * (u[2:] - 2 * u[1:-1] + u[:-2])
        u, v = v, u
    return u


@called_with(floats(7), 3)
def advection(u, steps):
    for _ in range(steps):
        u = u - DT * (np.roll(u, -1) - np.roll(u, 1))
        u[0] = 0
    return u


@called_with(floats(5, 3), floats(5))
def gravity(pos, mass):
    x, y = pos[:, 0:1], pos[:, 1:2]
    dx, dy = x.T - x, y.T - y
    inverse = dx**2 + dy**2 + SOFTENING**2
    inverse[inverse > 0] = inverse[inverse > 0] ** (-1.5)
    return (dx * inverse) @ mass, (dy * inverse) @ mass


def distance(p, q):
    total = 0.0
    for a, b in zip(p, q):  # noqa: B905
        total += (a - b) ** 2
    return sqrt(total)


@called_with(floats(5, 3), floats(4, 3))
def nearest(points, centres):
    labels = np.empty(len(points), np.int64)
    for i, point in enumerate(points):
        best, at = math.inf, -1
        for c in range(len(centres)):
            d = distance(point, centres[c])
            if d < best:
                best, at = d, c
        labels[i] = at
    return labels


@called_with(floats(5, 3), floats(4, 3))
def nearest_at_once(points, centres):
    return np.argmin(((points[:, None, :] - centres[None]) ** 2).sum(axis=2), axis=1)


@called_with(np.int32([0, 2, 2, 5]), ints(4, 5), floats(5), floats(4))
def csr_loops(starts, columns, values, x):
    y = np.zeros(len(starts) - 1)
    for i in range(len(y)):
        for j in range(starts[i], starts[i + 1]):
            y[i] += values[j] * x[columns[j]]
    return y


@called_with(np.uint32([0, 2, 2, 5]), ints(4, 5, dtype="I"), floats(5), floats(4))
def csr_slices(starts, columns, values, x):
    y = np.empty(starts.size - 1, values.dtype)
    for i in range(starts.size - 1):
        cols = columns[starts[i] : starts[i + 1]]
        y[i] = values[starts[i] : starts[i + 1]] @ x[cols]
    return y


@called_with(floats(2, 5, 5, 2, dtype="f"), floats(2, 2, 2, 3, dtype="f"))
def conv2d(image, weights):
    K = weights.shape[0]
    H, W = image.shape[1] - K + 1, image.shape[2] - K + 1
    output = np.empty((image.shape[0], H, W, weights.shape[3]), dtype=np.float32)
    for i in range(H):
        for j in range(W):
            window = image[:, i : i + K, j : j + K, :, np.newaxis]
            output[:, i, j, :] = np.sum(window * weights[np.newaxis], axis=(1, 2, 3))
    return output


def clamp(x, low, high):
    if x < low:
        return low
    if x > high:
        return high
    return x


@called_with(ints(256, 9, dtype="B"))
def blur(signal):
    n = len(signal)
    out = np.zeros(n)
    for i in range(n):
        for d in range(-RADIUS, RADIUS + 1):
            out[i] += WEIGHTS[d + RADIUS] * signal[clamp(i + d, 0, n - 1)]
    return out


@called_with(ints(2, 4, 5))
def neighbours(grid):
    n, m = grid.shape
    count = np.zeros_like(grid)
    for i in range(n):
        for j in range(m):
            for di, dj in STEPS:
                if not (0 <= i + di < n and 0 <= j + dj < m):
                    continue
                count[i, j] += grid[i + di, j + dj]
    return count


@called_with(ints(3, 5), ints(3, 6))
def edit_distance(a, b):
    n, m = len(a), len(b)
    d = np.zeros((n + 1, m + 1), dtype=np.int32)
    d[:, 0] = np.arange(n + 1)
    d[0] = np.arange(m + 1)
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            d[i, j] = min(d[i - 1, j] + 1, d[i, j - 1] + 1, d[i - 1, j - 1] + cost)
    return d[n, m]


@called_with(floats(20), 4)
def histogram(x, bins):
    counts = np.zeros(bins, dtype=np.int64)
    low, high = x.min(), x.max()
    for value in x:
        counts[min(int((value - low) / (high - low) * bins), bins - 1)] += 1
    return counts


@called_with(3, 4, 6)
def mandelbrot(height, width, limit):
    out = np.zeros((height, width), np.int32)
    for i in range(height):
        for j in range(width):
            c = complex(-2 + 3 * j / width, -1 + 2 * i / height)
            z = 0j
            for _ in range(limit):
                if abs(z) <= 2:
                    z = z * z + c
                    out[i, j] += 1
    return out


def relu(x):
    return np.maximum(x, 0)


@called_with(floats(3, 4, dtype="f"), floats(4, 5, dtype="f"), floats(1, 5, dtype="f"))
def attention(x, w, b):
    h = relu(x @ w + b)
    return softmax(np.einsum("id,jd->ij", h, h) / math.sqrt(h.shape[-1])) @ h


@called_with(floats(7))
def bubble_sort(a):
    for top in reversed(range(len(a))):
        for i in range(top):
            if a[i] > a[i + 1]:
                a[i], a[i + 1] = a[i + 1], a[i]


@called_with(floats(12), floats(4), floats(3), 3, 4)
def flat_matvec(a, x, y, n, m):
    for i in range(n):
        y[i] = sum(a[i * m + j] * x[j] for j in range(m))


@called_with(floats(12), 3, 4)
def flat_scale(a, n, m):
    for i in range(n * m):
        a[i] *= 2


@called_with(floats(11))
def tile_sums(a):
    out = np.zeros((len(a) + 3) // 4)
    for i in range(0, len(a), 4):
        out[i // 4] = a[i : i + 4].sum()
    return out
