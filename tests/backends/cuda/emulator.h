// What the host's compiler needs to build CUDA text. The threads of a block take turns: each runs
// up to its next barrier. No header of C++ is included, since those take long to compile.

#define __CUDA_ARCH__ 900
#define __global__
#define __device__
#define __constant__
#define __shared__ static
#define __align__(n) __attribute__((aligned(n)))
#define __launch_bounds__(n)
#define memcpy __builtin_memcpy

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
static dim3 threadIdx, blockIdx;
alignas(16) static unsigned char xb_shared[228 * 1024];

struct alignas(8) float2 { float x, y; };
struct alignas(16) double2 { double x, y; };
inline float2 make_float2(float x, float y) { return {x, y}; }
inline double2 make_double2(double x, double y) { return {x, y}; }
inline float __uint_as_float(unsigned a) { return __builtin_bit_cast(float, a); }
inline unsigned __float_as_uint(float a) { return __builtin_bit_cast(unsigned, a); }
inline float __int_as_float(int a) { return __builtin_bit_cast(float, a); }
inline long long clock64() { static long long ticks; return ticks += 1 << 20; }

namespace emulated {
#define ONE(g) inline float g(float a) { return __builtin_##g##f(a); } \
  inline double g(double a) { return __builtin_##g(a); }
#define TWO(g) inline float g(float a, float b) { return __builtin_##g##f(a, b); } \
  inline double g(double a, double b) { return __builtin_##g(a, b); }
ONE(sqrt) ONE(cbrt) ONE(exp) ONE(exp2) ONE(expm1) ONE(log) ONE(log2) ONE(log10) ONE(log1p) ONE(sin)
ONE(cos) ONE(tan) ONE(asin) ONE(acos) ONE(atan) ONE(sinh) ONE(cosh) ONE(tanh) ONE(asinh) ONE(acosh)
ONE(atanh) ONE(erf) ONE(erfc) ONE(tgamma) ONE(lgamma) ONE(trunc) ONE(rint) ONE(floor) ONE(ceil)
ONE(fabs) TWO(atan2) TWO(hypot) TWO(copysign) TWO(fmod) TWO(fmin) TWO(fmax) TWO(pow)
#undef ONE
#undef TWO
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
template <class T> T rsqrt(T a) { return 1 / sqrt(a); }
template <class T> bool isnan(T a) { return a != a; }
template <class T> bool isinf(T a) { return __builtin_isinf(a); }
template <class A, class B> auto min(A a, B b) { return a < b ? +a : +b; }
template <class A, class B> auto max(A a, B b) { return a < b ? +b : +a; }
#define ATOMIC(name, value) template <class T, class V> T atomic##name(T *cell, V given) { \
  T const a = *cell, b = given; *cell = value; return a; }
ATOMIC(Add, a + b) ATOMIC(Sub, a - b) ATOMIC(Min, min(a, b)) ATOMIC(Max, max(a, b))
ATOMIC(And, a & b) ATOMIC(Or, a | b) ATOMIC(Xor, a ^ b)
#undef ATOMIC
template <class T> T atomicCAS(T *cell, T guess, T b) { T a = *cell; *cell = a == guess ? b : a; return a; }

static void (*body)();
static void **values;
template <class F> struct Caller;
template <class... A> struct Caller<void (*)(A...)> {
  template <int... N> static void call(void (*f)(A...)) { f(*(A *) values[N]...); }
  template <void (*f)(A...)> static void run() { call<__integer_pack(sizeof...(A))...>(f); }
};

// A `ucontext_t` of the C library, of which only the start is known here. It only starts a thread:
// switching by it would take a system call.
struct Context { unsigned long flags; Context *link; void *stack; int mode; unsigned long size; char rest[8192]; };
struct Thread { void *place[5]; Context start; char stack[1 << 18]; };
extern "C" int getcontext(Context *), setcontext(Context *);
extern "C" void makecontext(Context *, void (*)(), int, ...), *malloc(unsigned long), free(void *);
static void *scheduler[5];
static Thread *running;
static bool at_barrier;
static void const *meeting;
static unsigned number;
static unsigned long blocks_begun;

__attribute__((noinline)) static void jump(void **to) { __builtin_longjmp(to, 1); }
static void pass(void **from, void **to) { if (!__builtin_setjmp(from)) jump(to); }
static void serve() { for (;;) pass(running->place, scheduler), body(); }

static void start(Thread *thread) {
  getcontext(&thread->start);
  thread->start.stack = thread->stack, thread->start.size = sizeof thread->stack;
  makecontext(&thread->start, serve, 0);
  running = thread;
  if (!__builtin_setjmp(scheduler)) setcontext(&thread->start);
}

// Whether all threads came to the same barriers, and all lanes of a warp to the same rendezvous.
// Without `threads` there are none. A warp runs as far as it can before the next one starts.
static bool block(dim3 shape, Thread *threads) {
  unsigned const count = shape.x * shape.y * shape.z;
  unsigned waiting;
  ++blocks_begun;
  do {
    waiting = 0;
    for (unsigned end = count, first; end; end = first) {
      first = (end - 1) / 32 * 32;
      do {
        void const *last = nullptr;
        for (unsigned n = end; n-- > first; waiting += at_barrier, last = meeting) {
          threadIdx = {n % shape.x, n / shape.x % shape.y, n / shape.x / shape.y};
          number = n, at_barrier = false, meeting = nullptr;
          threads ? pass(scheduler, (running = threads + n)->place) : body();
          if (n + 1 < end && meeting != last) return false;
        }
      } while (meeting);
    }
  } while (waiting == count);
  return !waiting;
}

inline int lane_id() { return number % 32; }
// Wait for the other lanes of the warp, which must give the same `place`.
inline void rendezvous(void const *place) { meeting = place, pass(running->place, scheduler); }

// Gives CUDA_ERROR_LAUNCH_FAILED for a divergent barrier, or a write past dynamic shared memory.
static int grid(dim3 blocks, dim3 shape, unsigned shared) {
  Thread *threads = nullptr;
#ifdef BARRIERS
  threads = (Thread *) malloc(shape.x * shape.y * shape.z * sizeof(Thread));
  for (unsigned n = 0; n < shape.x * shape.y * shape.z; ++n) start(threads + n);
#endif
  __builtin_memset(xb_shared, 0xAB, sizeof xb_shared);
  bool right = true;
  for (blockIdx.z = 0; blockIdx.z < blocks.z; ++blockIdx.z)
    for (blockIdx.y = 0; blockIdx.y < blocks.y; ++blockIdx.y)
      for (blockIdx.x = 0; blockIdx.x < blocks.x; ++blockIdx.x) right = right && block(shape, threads);
  for (unsigned n = shared; n < shared + 1024; ++n) right &= xb_shared[n] == 0xAB;
  free(threads);
  return right ? 0 : 719;
}
}  // namespace emulated
using namespace emulated;

inline void __syncthreads() { at_barrier = true, pass(running->place, scheduler); }
inline void __syncwarp(unsigned = ~0u) { rendezvous(&meeting); }

#include "ptx.h"
#include "warps.h"

#define EMULATED(f) extern "C" int run_##f(dim3 const *shape, unsigned shared, void **parameters) { \
  emulated::values = parameters, emulated::body = emulated::Caller<decltype(&f)>::run<f>; \
  return emulated::grid(shape[0], shape[1], shared); }
