// Inline PTX, which `emulator.py` turns into `ptx::opcode("modifiers", operands...)`.
//
// Nothing here comes from xfbench's descriptions. The layouts are those that NVIDIA publishes in
// CuTe's traits: for each digit of the lane and then of the value, least significant first, its
// length and its stride in a matrix that is stored column by column.

inline unsigned long __cvta_generic_to_shared(void const *p) { return (unsigned char const *) p - xb_shared; }

namespace ptx {
inline unsigned char *shared(unsigned address) { return xb_shared + (int) address; }
inline bool has(char const *form, char const *part) { return __builtin_strstr(form, part); }

struct Digit { int length, stride; };
struct Layout {
  Digit digits[5];
  int values() const { int n = 1; for (int d = 2; d < 5 && digits[d].length; ++d) n *= digits[d].length; return n; }
  int at(int lane, int value) const {
    int rest = lane + 32 * value, place = 0;
    for (Digit d : digits) if (d.length) place += rest % d.length * d.stride, rest /= d.length;
    return place;
  }
};

// `a` is m by k, `b` is n by k and `c` is m by n.
struct Shape { char const *name, *type; int m, k; Layout a, b, c; };
constexpr Layout C16 = {{{4, 32}, {8, 1}, {2, 16}, {2, 8}}};
constexpr Shape SHAPES[] = {
    {"m16n8k16.", "f16.", 16, 16, {{{4, 32}, {8, 1}, {2, 16}, {2, 8}, {2, 128}}}, {{{4, 16}, {8, 1}, {2, 8}, {2, 64}}}, C16},
    {"m16n8k8.", ".tf32.", 16, 8, {{{4, 16}, {8, 1}, {2, 8}, {2, 64}}}, {{{4, 8}, {8, 1}, {2, 32}}}, C16},
    {"m8n8k4.", ".f64.", 8, 4, {{{4, 8}, {8, 1}}}, {{{4, 8}, {8, 1}}}, {{{4, 16}, {8, 1}, {2, 8}}}},
    {"m16n8k4.", ".f64.", 16, 4, {{{4, 16}, {8, 1}, {2, 8}}}, {{{4, 8}, {8, 1}}}, C16},
    {"m16n8k8.", ".f64.", 16, 8, {{{4, 16}, {8, 1}, {2, 8}, {2, 64}}}, {{{4, 8}, {8, 1}, {2, 32}}}, C16},
    {"m16n8k16.", ".f64.", 16, 16, {{{4, 16}, {8, 1}, {2, 8}, {4, 64}}}, {{{4, 8}, {8, 1}, {4, 32}}}, C16},
};

// Value `n` of a fragment, which is in the register `*at`. After its last value, `at` moves on.
inline double value(char const *form, void **&at, int n) {
  if (has(form, ".f64.")) return *(double *) *at++;
  if (has(form, ".tf32.")) return __builtin_bit_cast(float, *(unsigned *) *at++ & 0xffffe000);
  unsigned short const bits = ((unsigned short *) *at)[n % 2];
  at += n % 2;
  return has(form, ".bf16.") ? __builtin_bit_cast(float, bits << 16) : (float) __builtin_bit_cast(_Float16, bits);
}

inline void multiply(char const *form, void **at, int operands) {
  static double a[256], b[128];
  Shape const *s = SHAPES;
  while (!has(form, s->name) || !has(form, s->type)) if (++s == SHAPES + 6) __builtin_trap();
  int const lane = lane_id(), sums = s->c.values();
  bool const wide = has(form, ".f64.");
  void **d = at, **const end = at + operands;
  at += sums;
  rendezvous(form);
  for (int n = 0; n < s->a.values(); ++n) a[s->a.at(lane, n)] = value(form, at, n);
  for (int n = 0; n < s->b.values(); ++n) b[s->b.at(lane, n)] = value(form, at, n);
  if (at + sums != end || !has(form, ".row.col.")) __builtin_trap();
  rendezvous(form);
  for (int n = 0; n < sums; ++n) {
    int const row = s->c.at(lane, n) % s->m, column = s->c.at(lane, n) / s->m;
    double sum = wide ? *(double *) at[n] : *(float *) at[n];
    for (int k = 0; k < s->k; ++k) sum += a[row + s->m * k] * b[column + 8 * k];
    wide ? *(double *) d[n] = sum : *(float *) d[n] = sum;
  }
}

template <class... A> void mma(char const *form, A &&...operands) {
  void *at[] = {(void *) &operands...};
  multiply(form, at, sizeof...(A));
}

// In these layouts the rows that the lanes point to follow one another, and a stride counts halves.
template <class... A> void ldmatrix(char const *form, A &&...operands) {
  static unsigned short const *rows[32];
  void *at[] = {(void *) &operands...};
  int const count = sizeof...(A) - 1, lane = lane_id();
  Layout const plain = {{{4, 2}, {8, 8}, {2, 1}, {count, 64}}}, transposed = {{{4, 16}, {8, 1}, {2, 8}, {count, 64}}};
  rendezvous(form);
  rows[lane] = (unsigned short const *) shared(*(unsigned *) at[count]);
  if (!has(form, count == 4 ? ".x4." : ".x2.") || (lane < 8 * count && (unsigned long) rows[lane] % 16)) __builtin_trap();
  rendezvous(form);
  for (int n = 0; n < 2 * count; ++n) {
    int const place = (has(form, ".trans.") ? transposed : plain).at(lane, n);
    ((unsigned short *) at[n / 2])[n % 2] = rows[place / 8][place % 8];
  }
}

inline void cvt(char const *, float &wide, unsigned short half) { wide = __builtin_bit_cast(_Float16, half); }
template <class T> void cvt(char const *form, unsigned short &half, T wide) {
  unsigned const bits = __builtin_bit_cast(unsigned, (float) wide), rest = bits & 0xffff;
  if (!has(form, ".bf16.")) half = __builtin_bit_cast(unsigned short, (_Float16) wide);
  else half = wide != wide ? 0x7fff : (bits >> 16) + (rest > 0x8000 || (rest == 0x8000 && bits & 0x10000));
}
// To TF32: the nearest, and of two the one further from zero.
inline void cvt(char const *, unsigned &bits, float a) { bits = a != a ? 0x7fffe000 : (__builtin_bit_cast(unsigned, a) + 0x1000) & 0xffffe000; }
}  // namespace ptx
