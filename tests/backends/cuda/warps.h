// Shuffles, and asynchronous copies at their worst: one spoils its target at once, and lands only
// when a wait covers it.

template <class T> T __shfl_sync(unsigned mask, T value, int source, int width) {
  static T offered[32];
  void const *const place = __builtin_return_address(0);
  int const lane = lane_id();
  if (~mask || width & (width - 1) || width > 32) __builtin_trap();
  rendezvous(place);
  offered[lane] = value;
  rendezvous(place);
  return offered[(lane & -width) | (source & (width - 1))];
}

namespace ptx {
struct Copy { unsigned char *to; void const *from; int size, read, batch; };
struct Queue { unsigned long block; int batches, first, last; Copy copies[256]; };

inline Queue &queue() {
  static Queue queues[1024];
  Queue &own = queues[number];
  if (own.block != blocks_begun) own.block = blocks_begun, own.batches = own.first = own.last = 0;
  return own;
}

inline void cp(char const *form, unsigned to, unsigned long from, int size, int read) {
  Queue &own = queue();
  bool const allowed = size == 16 || (has(form, ".ca.") && (size == 4 || size == 8));
  if (!allowed || (unsigned long) shared(to) % size || from % size) __builtin_trap();
  if (read < 0 || read > size || own.last - own.first == 256) __builtin_trap();
  __builtin_memset(shared(to), 0xAB, size);
  own.copies[own.last++ % 256] = {shared(to), (void const *) from, size, read, own.batches};
}
inline void cp(char const *form, unsigned to, unsigned long from, int size) { cp(form, to, from, size, size); }

inline void cp(char const *commit) { ++queue().batches; }

inline void cp(char const *wait, int pending) {
  for (Queue &own = queue(); own.first < own.last; ++own.first) {
    Copy const &copy = own.copies[own.first % 256];
    if (copy.batch >= own.batches - pending) return;
    __builtin_memset(copy.to, 0, copy.size);
    memcpy(copy.to, copy.from, copy.read);
  }
}
}  // namespace ptx
