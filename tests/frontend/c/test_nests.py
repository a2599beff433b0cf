"""Functions as people write them, against the compiler."""

import numpy as np
import pytest

import xfbench as xb
from tests.frontend.c import programs
from tests.frontend.c.native import COMPILER, assert_agrees, compiled
from xfbench.ir.evaluate import evaluate
from xfbench.verify.proving import prove_in_process

pytestmark = [
    pytest.mark.skipif(COMPILER is None, reason="needs a C compiler"),
    pytest.mark.filterwarnings("ignore::xfbench.Notice"),
]

SOURCE = r"""
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define AT(i, j) ((i)*(w + 2) + (j))
#define SWAP(a, b) do { double t_ = a; a = b; b = t_; } while (0)
#define TILE 4
typedef float real;
enum { RED, GREEN, BLUE, CHANNELS };
static const float WEIGHTS[3][3] = {{1, 2, 1}, {2, 4, 2}, {1, 2}};
static inline int clampi(int x, int lo, int hi) { return x < lo ? lo : x > hi ? hi : x; }
static double dot(int n, const double *u, const double *v) {
    double s = 0.0;
    for (int i = 0; i < n; ++i) s += u[i] * v[i];
    return s;
}

void tiled(int n, int m, const real *restrict a, const real *restrict b, real *restrict c) {
    #pragma omp parallel for
    for (int ii = 0; ii < n; ii += TILE)
        for (int kk = 0; kk < m; kk += TILE)
            for (int i = ii; i < MIN(ii + TILE, n); i++)
                for (int k = kk; k < kk + TILE && k < m; k++) {
                    const real *row = &b[k*n];
                    for (int j = 0; j < n; j++) c[i*n + j] += a[i*m + k] * row[j];
                }
}
void gemv(int m, int n, double alpha, const double *a, int lda, const double *x, double *y) {
    int i, j;
    for (j = 0; j < n; j++)
        for (i = 0; i < m; i++) y[i] += alpha * a[i + j*lda] * *(x + j);
}
void blur(int h, int w, const unsigned char *in, unsigned char *out) {
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) {
            float acc = 0.f;
            for (int dy = -1; dy <= 1; dy++)
                for (int dx = -1; dx <= 1; dx++) {
                    int yy = clampi(y + dy, 0, h - 1), xx = x + dx;
                    if (xx < 0) xx = 0;
                    if (xx >= w) xx = w - 1;
                    acc += WEIGHTS[dy + 1][dx + 1] * in[yy*w + xx];
                }
            out[y*w + x] = (unsigned char)(acc / 16 + 0.5f);
        }
}
void box(int h, int w, int r, const float *in, float *out) {
    for (int y = r; y < h - r; y++)
        for (int x = r; x < w - r; x++)
            for (int i = -r; i <= r; i++)
                for (int j = -r; j <= r; j++) out[y*w + x] += in[(y + i)*w + x + j];
}
void halo(int h, int w, const double *u, double *v) {
    for (int i = 1; i <= h; i++)
        for (int j = 1; j <= w; j++)
            v[AT(i, j)] = .25*(u[AT(i-1, j)] + u[AT(i+1, j)] + u[AT(i, j-1)] + u[AT(i, j+1)]);
}
void laplace(size_t n, size_t m, size_t h, const double *u, double *v) {
    for (size_t k = 1; k < h - 1; ++k)
        for (size_t j = 1; j < m - 1; ++j)
            for (size_t i = 1; i < n - 1; ++i) {
                size_t at = (k*m + j)*n + i;
                v[at] = u[at-1] + u[at+1] + u[at-n] + u[at+n] + u[at-n*m] + u[at+n*m] - 6*u[at];
            }
}
void gray(int h, int w, const uint8_t rgb[h][w][CHANNELS], uint8_t out[h][w]) {
    for (int i = 0; i != h; i++)
        for (int j = 0; j != w; j++)
            out[i][j] = (77*rgb[i][j][RED] + 150*rgb[i][j][GREEN] + 29*rgb[i][j][BLUE]) >> 8;
}
void softmax(int n, int m, float x[n][m]) {
    for (int i = 0; i < n; i++) {
        float top = -INFINITY, total = 0;
        for (int j = 0; j < m; j++) if (x[i][j] > top) top = x[i][j];
        for (int j = 0; j < m; j++) total += x[i][j] = expf(x[i][j] - top);
        for (int j = 0; j < m; j++) x[i][j] /= total;
    }
}
void solve(int n, double u[n][n], const double b[n], double x[n]) {
    for (int i = n - 1; i >= 0; --i)
        x[i] = (b[i] - dot(n - i - 1, &u[i][i + 1], x + i + 1)) / u[i][i];
}
void bubble(int n, double *a) {
    for (int i = 0; i < n - 1; i++)
        for (int j = 0; j < n - i - 1; j++)
            if (a[j] > a[j + 1]) SWAP(a[j], a[j + 1]);
}
void mirror(int n, double a[n]) {
    for (int i = 0; i < n / 2; i++) SWAP(a[i], a[n - 1 - i]);
}
void histogram(long n, const unsigned char *data, unsigned counts[256], int *top) {
    for (long i = 0; i < n; i++) counts[data[i]]++;
    *top = 0;
    for (int b = 1; b < 256; b++) if (counts[b] > counts[*top]) *top = b;
}
void nbody(int n, const double (*p)[3], double (*f)[3], int unused) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            if (i == j) continue;
            double d[3], r2 = 1e-3;
            for (int c = 0; c < 3; c++) { d[c] = p[j][c] - p[i][c]; r2 += pow(d[c], 2); }
            for (int c = 0; c < 3; c++) f[i][c] += d[c] / (r2 * sqrt(r2));
        }
}
void noise(unsigned n, uint32_t *out, float *x) {
    uint32_t state = 12345;
    for (unsigned i = 0; i < n; i++) {
        state = state*1664525u + 1013904223u;
        out[i] = (i*2654435761u >> 7) ^ state;
        x[i] = sin(2*M_PI*i/n) + i/2;
    }
}
void compact(int n, const float a[n], float out[n]) {
    int count = 0;
    for (int i = 0; i < n; i++) if (a[i] > 1.5) out[count++] = a[i];
}
void countdown(size_t n, double *a) {
    double s = 0;
    for (size_t i = n; i-- > 0;) a[i] = s += a[i];
}
void ends(int n, double a[n]) {
    for (int i = 0, j = n - 1; i < j; i++, j--) SWAP(a[i], a[j]);
}
void walk(int n, const float *in, float *out) {
    for (int i = 0; i < n; i++) *out++ = 2 * *in++;
}
void running(int n, int m, const float *a, float *out) {
    int k = 0;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) out[k++] = a[j*n + i];
}
void scratch(int n, int m, float *a, double b[n][m]) {
    float *t = (float *)malloc(n * m * sizeof(float)), *sums = calloc(m, sizeof *sums);
    static const int taps[] = {3, -1};
    memcpy(t, a, sizeof(float) * n * m);
    memset(b, 0, n * m * sizeof(double));
    memset(&a[m], 0, m * sizeof a[0]);
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++)
            for (size_t k = 0; k < sizeof taps / sizeof taps[0]; k++)
                b[i][j] += sums[j] += taps[k] * t[i*m + j];
    free(t);
    free(sums);
}
void unrolled(int n, const float *a, float *out) {
    int i;
    for (i = 0; i + 1 < n; i += 2) { out[i] = a[i]; out[i + 1] = -a[i + 1]; }
    for (; i < n; i++) out[i] = 7;
}
"""
SIZES = {"n": 6, "m": 5, "h": 4, "w": 7, "r": 1, "lda": 8, "unused": 0}
#: Each function with its parameters, and the shape that one of its arrays must get.
CASES = {
    "tiled": ("n m a b c", "a: n, m"),
    "gemv": ("m n alpha a lda x y", "a: n, lda"),
    "blur": ("h w in out", "in: h, w"),
    "box": ("h w r in out", "out: h, w"),
    "halo": ("h w u v", "u: h + 2, w + 2"),
    "laplace": ("n m h u v", "u: h, m, n"),
    "gray": ("h w rgb out", "rgb: h, w, 3"),
    "softmax": ("n m x", "x: n, m"),
    "solve": ("n u b x", "u: n, n"),
    "bubble": ("n a", "a: n"),
    "mirror": ("n a", "a: n"),
    "histogram": ("n data counts top", "counts: 256"),
    "nbody": ("n p f unused", "p: n, 3"),
    "noise": ("n out x", "x: n"),
    "compact": ("n a out", "out: n"),
    "countdown": ("n a", "a: n"),
    "ends": ("n a", "a: n"),
    "walk": ("n in out", "out: n"),
    "running": ("n m a out", "out: n, m"),
    "scratch": ("n m a b", "a: max(n, 2), m"),
    "unrolled": ("n a out", "out: n"),
}


@pytest.fixture(scope="module")
def library():
    return compiled(SOURCE)


def arguments(kernel, names):
    generator, found = np.random.default_rng(0), {}
    for name in names.split():
        if name in SIZES:
            found[name] = np.int64(SIZES[name])
            continue
        shape = [evaluate(n, SIZES) for n in kernel.arrays[name].shape] if name != "alpha" else ()
        dtype = kernel.types[name].numpy
        values = generator.uniform(1, 2 if dtype.kind == "f" else 255, shape)
        found[name] = values.astype(dtype)[()]
    return found


@pytest.mark.parametrize("function", CASES)
def test_a_function_agrees_with_the_compiler(function, library):
    names, shape = CASES[function]
    kernel, array = xb.from_c(SOURCE, function=function), shape.partition(":")[0]
    assert f"{array}: {', '.join(map(str, kernel.arrays[array].shape))}" == shape
    assert_agrees(kernel, library[function], arguments(kernel, names), rtol=1e-6)


@pytest.mark.parametrize("function", ["tiled", "gemv", "blur", "laplace", "solve", "mirror"])
def test_a_function_is_proved_to_stay_in_its_arrays(function):
    assert prove_in_process(xb.from_c(SOURCE, function=function)).status == "proved"


@pytest.mark.device
@pytest.mark.parametrize("function", ["blur", "noise"])
def test_the_device_agrees_with_the_compiler(function, library):
    kernel = xb.from_c(SOURCE, function=function)
    assert_agrees(kernel, library[function], arguments(kernel, CASES[function][0]), 1e-6, xb.run)


@pytest.mark.device
def test_a_pointer_takes_a_flat_array_if_the_sizes_are_given():
    data = {"n": 2, "m": 3, "a": np.arange(6, dtype="float32"), "out": np.zeros(6, "float32")}
    found = xb.run(xb.from_c(SOURCE, function="running"), data)
    assert found["out"].tolist() == [0, 2, 4, 1, 3, 5]


def test_random_programs_agree_with_the_compiler():
    assert programs.compare(range(30)) == []
