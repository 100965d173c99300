// The hash of kernels/simd/noise.cc, so that a key gives the same noise on every device.

DEVICE unsigned Mix(unsigned x) {
  x = (x ^ (x >> 16)) * 0x85ebca6b;
  x = (x ^ (x >> 13)) * 0xc2b2ae35;
  return x ^ (x >> 16);
}

DEVICE uint64 RandomBits(uint64 key, int64 i) {
  const unsigned counter = Mix(key) + i, salt = Mix((key >> 32) + Mix(key + (i >> 30)));
  const unsigned high = Mix(Mix(counter) ^ salt);
  return uint64{high} << 32 | Mix(high + counter);
}

KERNEL(random_uniform, int64 n, Array out, Array key, int64 bits) {
  FOR_ITEMS(i, n) out.Set(i, T(RandomBits(key.Integer(0), i) >> (64 - bits)) / T(uint64{1} << bits));
}

KERNEL(dropout_mask, int64 n, Array out, Array key, int64 threshold, double scale) {
  FOR_ITEMS(i, n) out.Set(i, int64(RandomBits(key.Integer(0), i) >> 32) >= threshold ? T(scale) : 0);
}
