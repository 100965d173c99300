// _launch.py follows this with a function for each row of the core's elementwise table, and a kernel named map_ and the
// row's name.

template <auto kFunction, class... X>
DEVICE void Map(int64 n, Array out, const X&... x) {
  if (n <= 0x7fffffff && out.IsPlain() && (x.IsPlain() && ...)) {
#pragma unroll 1
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < unsigned(n); i += gridDim.x * blockDim.x) {
      out.Plain()[i] = kFunction(x.Plain()[i]...);
    }
  } else {
    FOR_ITEMS(i, n) out.Set(i, kFunction(x[i]...));
  }
}

#define MAP1(name, f) KERNEL(map_##name, int64 n, Array out, Array a) { Map<f>(n, out, a); }
#define MAP2(name, f) KERNEL(map_##name, int64 n, Array out, Array a, Array b) { Map<f>(n, out, a, b); }
#define MAP3(name, f) KERNEL(map_##name, int64 n, Array out, Array a, Array b, Array c) { Map<f>(n, out, a, b, c); }

