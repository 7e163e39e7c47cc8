// A library that is linked to an entry point that hkc doesn't know, beside one that it does.
int cuDriverGetVersion(int* version);
int cuFromTheFuture(int a, int b, int c, int d, int e, int f, int g, int h, double scale);

__attribute__((visibility("default"))) int use_driver(int* version) {
  return cuDriverGetVersion(version) + cuFromTheFuture(1, 2, 3, 4, 5, 6, 7, 8, 0.5);
}
