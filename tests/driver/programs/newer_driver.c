// A driver with one entry point that hkc has never heard of.
#pragma GCC visibility push(default)

int cuDriverGetVersion(int* version) {
  *version = 99000;
  return 0;
}

// It succeeds if its arguments come to 18.
int cuFromTheFuture(int a, int b, int c, int d, int e, int f, int g, int h, double scale) {
  return (int)(scale * (a + b + c + d + e + f + g + h)) - 18;
}
