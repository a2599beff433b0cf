"""Kernels as people write them, each with its launch, its reference and some slips."""

from dataclasses import dataclass, field, replace
from typing import Any

import xfbench as xb


@dataclass(frozen=True)
class Written:
    """`slips` has, for the kind of finding, a piece of the source and what takes its place."""

    source: str
    launch: tuple[Any, Any]
    shapes: dict[str, str]
    meaning: str
    slips: list[tuple[str, str, str]] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    def kernel(self, old: str = "", new: str = "") -> xb.Kernel:
        assert old in self.source
        text = self.source.replace(old, new, 1)
        return xb.from_opencl(text, *self.launch, shapes=self.shapes, **self.options)

    @property
    def reference(self) -> xb.Kernel:
        return xb.make_kernel(*self.meaning.split("|"), shapes=self.shapes)


def up(size: str, step: int) -> str:
    return f"({size} + {step - 1})//{step}*{step}"


PRODUCT = "{[i,j,k]: 0<=i<M and 0<=j<N and 0<=k<K} | C[i,j] = sum(k, A[i,k]*B[k,j])"
MATRICES = {"A": "M,K", "B": "K,N", "C": "M,N"}
BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"

KERNELS = {
    "saxpy": Written(
        """__kernel void saxpy(const int n, float a, __global const float *x, __global float *y) {
          int i = get_global_id(0);
          if (i >= n) return;
          y[i] = a*x[i] + y[i];
        }""",
        ([up("n", 32)], [32]),
        {"x,y": "n"},
        "{[i]: 0<=i<n} | y[i] = a*x[i] + y[i]",
        [("out of bounds", "i >= n", "i > n")],
    ),
    "matmul": Written(
        """#define TS 16
        __kernel void matmul(int M, int N, int K, const __global float* A,
                             const __global float* B, __global float* C) {
          const int tx = get_local_id(0), ty = get_local_id(1);
          const int col = TS*get_group_id(0) + tx, row = TS*get_group_id(1) + ty;
          __local float As[TS][TS], Bs[TS][TS];
          float acc = 0.0f;
          for (int t = 0; t < (K + TS - 1)/TS; t++) {
            As[ty][tx] = (row < M && t*TS + tx < K) ? A[row*K + t*TS + tx] : 0.0f;
            Bs[ty][tx] = (col < N && t*TS + ty < K) ? B[(t*TS + ty)*N + col] : 0.0f;
            barrier(CLK_LOCAL_MEM_FENCE); // filled
            for (int k = 0; k < TS; k++) acc += As[ty][k]*Bs[k][tx];
            barrier(CLK_LOCAL_MEM_FENCE); // used
          }
          if (row < M && col < N) C[row*N + col] = acc;
        }""",
        ([up("N", 16), up("M", 16)], [16, 16]),
        MATRICES,
        PRODUCT,
        [
            ("race", f"{BARRIER} // filled", ""),
            ("race", f"{BARRIER} // used", ""),
            ("race", "CLK_LOCAL_MEM_FENCE", "CLK_GLOBAL_MEM_FENCE"),
            ("missing", "(K + TS - 1)/TS", "K/TS"),
        ],
    ),
    "cuda_matmul": Written(
        """#define T 8
        extern "C" __global__ void mm(const float* __restrict__ A, const float* __restrict__ B,
                                      float* C, int M, int N, int K) {
          __shared__ float a[T][T];
          __shared__ float b[T][T + 1];
          int row = blockIdx.y*blockDim.y + threadIdx.y, col = blockIdx.x*blockDim.x + threadIdx.x;
          float sum = 0;
          for (int k0 = 0; k0 < K; k0 += T) {
            if (row < M && k0 + threadIdx.x < K)
              a[threadIdx.y][threadIdx.x] = A[row*K + k0 + threadIdx.x];
            else a[threadIdx.y][threadIdx.x] = 0;
            if (col < N && k0 + threadIdx.y < K)
              b[threadIdx.y][threadIdx.x] = B[(k0 + threadIdx.y)*N + col];
            else b[threadIdx.y][threadIdx.x] = 0;
            __syncthreads();
            #pragma unroll
            for (int k = 0; k < T; ++k) sum += a[threadIdx.y][k]*b[k][threadIdx.x];
            __syncthreads();
          }
          if (row < M && col < N) C[row*N + col] = sum;
        }""",
        ([up("N", 8), up("M", 8)], [8, 8]),
        MATRICES,
        PRODUCT,
        [("race", "__syncthreads();", "")],
    ),
    "register_tiles": Written(
        """__kernel void mm(int M, int N, int K, global float* A, global float* B,
                            global float* C) {
          local float As[8*8], Bs[8*8];
          int x = get_local_id(0), y = get_local_id(1);
          A += get_group_id(1)*8*K; B += get_group_id(0)*8;
          C += get_group_id(1)*8*N + get_group_id(0)*8;
          float acc[4] = {0};
          for (int t = 0; t < K/8; t++) {
            for (int w = 0; w < 4; w++) {
              As[(y + 2*w)*8 + x] = A[(y + 2*w)*K + 8*t + x];
              Bs[(y + 2*w)*8 + x] = B[(8*t + y + 2*w)*N + x];
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int k = 0; k < 8; k++) {
              float b = Bs[k*8 + x];
              for (int w = 0; w < 4; w++) acc[w] += As[(y + 2*w)*8 + k]*b;
            }
            barrier(CLK_LOCAL_MEM_FENCE);
          }
          for (int w = 0; w < 4; w++) C[(y + 2*w)*N + x] = acc[w];
        }""",
        (["N", "M//8*2"], [8, 2]),
        MATRICES,
        PRODUCT,
        options={"assumptions": "M mod 8 = 0 and K mod 8 = 0"},
    ),
    "transpose": Written(
        """__kernel void transpose(__global float *out, __global float *in, int w, int h) {
          __local float tile[16][17];
          unsigned lx = get_local_id(0), ly = get_local_id(1);
          unsigned x = get_global_id(0), y = get_global_id(1);
          if (x < w && y < h) tile[ly][lx] = in[y*w + x];
          barrier(CLK_LOCAL_MEM_FENCE);
          x = get_group_id(1)*16 + lx;
          y = get_group_id(0)*16 + ly;
          if (x < h && y < w) out[y*h + x] = tile[lx][ly];
        }""",
        ([up("w", 16), up("h", 16)], [16, 16]),
        {"in": "h,w", "out": "w,h"},
        "{[i,j]: 0<=i<h and 0<=j<w} | out[j,i] = in[i,j]",
        [("race", BARRIER, ""), ("uninitialised", "= tile[lx][ly]", "= tile[ly][lx]")],
    ),
    "stencil": Written(
        """__kernel void blur(__global const float *a, __global float *o, int n) {
          __local float t[64 + 2];
          int l = get_local_id(0), base = get_group_id(0)*64;
          for (int p = l; p < 66; p += get_local_size(0))
            t[p] = a[clamp(base + p - 1, 0, n - 1)];
          barrier(CLK_LOCAL_MEM_FENCE);
          if (base + l < n) o[base + l] = 0.25f*t[l] + 0.5f*t[l + 1] + 0.25f*t[l + 2];
        }""",
        ([up("n", 64)], [64]),
        {"a,o": "n"},
        "{[i]: 0<=i<n} | o[i] = 0.25*a[max(i-1, 0)] + 0.5*a[i] + 0.25*a[min(i+1, n-1)]",
        [("uninitialised", "p < 66", "p < 65"), ("out of bounds", "p < 66", "p <= 66")],
    ),
    "tree": Written(
        """__kernel void rows(__global const float *a, __global float *o, int n, int m,
                              __local float *part) {
          size_t row = get_group_id(0), lid = get_local_id(0);
          float s = 0;
          for (int j = lid; j < m; j += get_local_size(0)) s += a[row*m + j];
          part[lid] = s;
          for (uint d = get_local_size(0)/2; d > 0; d >>= 1) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (lid < d) part[lid] += part[lid + d];
          }
          if (lid == 0) o[row] = part[0];
        }""",
        (["32*n"], [32]),
        {"a": "n,m", "o": "n"},
        "{[i,j]: 0<=i<n and 0<=j<m} | o[i] = sum(j, a[i,j])",
        [("race", BARRIER, ""), ("missing", "d > 0", "d > 1")],
    ),
    "cuda_sum": Written(
        """__global__ void total(const int *x, int *o, unsigned n) {
          extern __shared__ int s[];
          unsigned tid = threadIdx.x, i = blockIdx.x*blockDim.x + threadIdx.x;
          s[tid] = (i < n) ? x[i] : 0;
          __syncthreads();
          for (unsigned d = 1; d < blockDim.x; d *= 2) {
            if (tid % (2*d) == 0) s[tid] += s[tid + d];
            __syncthreads();
          }
          if (tid == 0) atomicAdd(&o[0], s[0]);
        }""",
        ([up("n", 16)], [16]),
        {"x": "n", "o": "1"},
        "{[i]: 0<=i<n} | o[0] += x[i]",
        [("race", "atomicAdd(&o[0], s[0])", "o[0] += s[0]")],
    ),
    "vectors": Written(
        """__kernel void scale(int n, __global const float *x, __global float4 *y) {
          int i = get_global_id(0);
          float4 v = vload4(i, x);
          v = 2.0f*v + y[i];
          y[i] = sqrt(v);
        }""",
        (["n//4"], None),
        {"x,y": "n"},
        "{[i]: 0<=i<n} | y[i] = sqrt(2*x[i] + y[i])",
        [("value", "sqrt(v)", "sqrt(v.yxzw)")],
        {"assumptions": "n mod 4 = 0"},
    ),
    "histogram": Written(
        """__kernel void count(int n, __global const uchar *x, __global int *bins) {
          if (get_global_id(0) < n) atomic_inc(bins + x[get_global_id(0)]);
        }""",
        ([up("n", 64)], [64]),
        {"x": "n", "bins": "256"},
        "{[i]: 0<=i<n} | bins[x[i]] += 1",
    ),
    "table": Written(
        """__constant float w[3] = {1.0f, 2.0f, 1.0f};
        inline int at(int r, int c, int m) { return r*m + c; }
        __kernel void smooth(int n, int m, __global float *a, __global float *o) {
          int c = get_global_id(0), r = get_global_id(1);
          if (c < 1 || c >= m - 1 || r >= n) return;
          float s = 0;
          for (int d = -1; d <= 1; d++) s += w[d + 1]*a[at(r, c + d, m)];
          o[at(r, c, m)] = s;
        }""",
        ([up("m", 8), up("n", 8)], [8, 8]),
        {"a,o": "n,m"},
        "{[i,j,d]: 0<=i<n and 1<=j<m-1 and 0<=d<3} | <float32> w = [1, 2, 1]\n"
        "o[i,j] = sum(d, w[d]*a[i,j+d-1])",
        [("out of bounds", "c < 1", "c < 0")],
    ),
    "broadcast": Written(
        """__kernel void centre(int n, __global const float *a, __global float *o) {
          __local float first;
          int g = get_group_id(0), l = get_local_id(0);
          if (g >= n) return;
          if (l == 0) first = a[g*32];
          barrier(CLK_LOCAL_MEM_FENCE);
          o[g*32 + l] = a[g*32 + l] - first;
        }""",
        (["32*n + 64"], [32]),
        {"a,o": "n,32"},
        "{[i,j]: 0<=i<n and 0<=j<32} | o[i,j] = a[i,j] - a[i,0]",
        [("race", BARRIER, "")],
    ),
}
KERNELS["grid_stride"] = replace(
    KERNELS["saxpy"],
    source="""__global__ void saxpy(int n, float a, float *x, float *y) {
      for (int i = blockIdx.x*blockDim.x + threadIdx.x; i < n; i += blockDim.x*gridDim.x)
        y[i] = a*x[i] + y[i];
    }""",
    slips=[],
)
KERNELS["rows_of_vectors"] = Written(
    """__kernel void mv(__global float4 *a, __global float4 *x, __global float *y, int n, int m) {
      int i = get_global_id(0);
      float s = 0;
      for (int j = 0; j < m/4; j++) s += dot(a[i*(m/4) + j], x[j]);
      y[i] = s;
    }""",
    (["n"], None),
    {"a": "n,m", "x": "m", "y": "n"},
    "{[i,j]: 0<=i<n and 0<=j<m} | y[i] = sum(j, a[i,j]*x[j])",
    options={"assumptions": "m mod 4 = 0"},
)
KERNELS["cuda_points"] = Written(
    """extern __shared__ float s[];
    __constant__ float w[2] = {2, 3};
    __global__ void points(const float3 *p, float *o, int n) {
      float3 v = p[8*blockIdx.x + threadIdx.x];
      s[threadIdx.x] = w[1]*v.z;
      __syncthreads();
      o[8*blockIdx.x + threadIdx.x] = s[7 - threadIdx.x]*sizeof(float3);
    }""",
    (["8*n"], [8]),
    {"p": "n,8,3", "o": "n,8"},
    "{[i,j]: 0<=i<n and 0<=j<8} | o[i,j] = 3*p[i,7-j,2]*12",
    [("race", "__syncthreads();", "")],
)
