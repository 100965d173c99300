// _launch.py follows this with a function for each row of the core's elementwise table, and a kernel named map_ and the
// row's name.

#define MAP1(name, function) \
  KERNEL map_##name(int64 n, Operand out, Operand a) { FOR_ITEMS(i, n) out.Set(i, function(a[i])); }
#define MAP2(name, function) \
  KERNEL map_##name(int64 n, Operand out, Operand a, Operand b) { FOR_ITEMS(i, n) out.Set(i, function(a[i], b[i])); }
#define MAP3(name, function)                                                 \
  KERNEL map_##name(int64 n, Operand out, Operand a, Operand b, Operand c) { \
    FOR_ITEMS(i, n) out.Set(i, function(a[i], b[i], c[i]));                  \
  }

